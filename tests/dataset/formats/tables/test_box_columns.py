import pytest
from exported_data import messages, table
from labelled_data import Sample, boxes_of, found, pixel_boxes, put, read, sides, write_images

from shardline.core.errors import InputError

ITEMS = [Sample(f"img{i}", i, [("cat", 30 + i, 20, 60, 44 + i)]) for i in range(4)]


def cells_of(item):
    _, xmin, ymin, xmax, ymax = item.boxes[0]
    width = xmax - xmin
    height = ymax - ymin
    return {
        "file": [f"{item.stem}.jpg"],
        "class": ["cat"],
        "size": list(item.size),
        "corners": [xmin, ymin, xmax, ymax],
        "sized": [xmin, ymin, width, height],
        "centred": [xmin + width / 2, ymin + height / 2, width, height],
        "fractions": [(xmin + width / 2) / 64, (ymin + height / 2) / 48, width / 64, height / 48],
        "points": [xmin + 5, ymin, xmax, ymin + 5, xmax - 5, ymax, xmin, ymax - 5],
        "array": [f"[{xmin}. {ymin}. {width}. {height}.]"],
        "lists": [[[xmin, ymin, width, height]], ["cat"]],
    }


def read_table(folder, header, order, extra=lambda item: []):
    write_images(folder, ITEMS)
    rows = [[cell for part in order.split() for cell in cells_of(item)[part]] + extra(item) for item in ITEMS]
    put(folder / "boxes.csv", table([header.split(","), *rows] if header else rows))
    return read(folder)


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("image,label,x,y,width,height", "file class sized"),
        ("image,label,x,y,w,h,width,height", "file class sized size"),
        ("image,label,xmin,ymin,width,height", "file class sized"),
        (
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height",
            "class sized file size",
        ),
        ("image,label,x_center,y_center,width,height", "file class centred"),
        ("image,label,cx,cy,w,h", "file class fractions"),
        ("filename,class,x1,y1,x2,y2,x3,y3,x4,y4", "file class points"),
        ("image,label,bbox", "file class array"),
        ("image,boxes,labels", "file lists"),
        ("", "file size class corners"),
        ("", "file corners class"),
        ("", "file corners class size"),
        ("", "file class corners"),
        ("", "file class sized"),
        ("", "class sized file size"),
    ],
)
def test_the_columns_that_tables_have(tmp_path, header, order):
    assert pixel_boxes(read_table(tmp_path, header, order)) == boxes_of(ITEMS)


def test_without_a_class_column_there_is_one_class(tmp_path):
    dataset = read_table(tmp_path, "image_id,width,height,bbox,source", "file size array", lambda item: ["usask_1"])
    assert dataset.labels == {1: "object"}
    assert "if 'source' holds the classes" in messages(dataset, "no_class_names")[0]


@pytest.mark.parametrize(
    ("header", "extra", "cause"),
    [
        ("filename,class,xmin,ymin,xmax,ymax,angle", [15], "has the rotation '15'"),
        ("filename,class,x1,y1,x2,y2,x3,y3", [1, 2], "no column x4, y4"),
        ("filename,animal,xmin,ymin,xmax,ymax", [], "no column class, unless that is 'animal'"),
        ("", [0.9], "no header row"),
    ],
)
def test_what_could_move_a_box_or_be_its_class_is_not_passed_over(tmp_path, header, extra, cause):
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path, header, "file class corners", lambda item: extra)


def test_groups_are_crowds_and_a_rotation_of_zero_is_none(tmp_path):
    header = "ImageID,LabelName,XMin,YMin,XMax,YMax,IsGroupOf,rotation"
    dataset = read_table(tmp_path, header, "file class corners", lambda item: [item.seed - 1, "0.0"])
    assert [example.boxes[0].crowd for example in dataset.examples] == [False, False, True, False]


@pytest.mark.parametrize(("heading", "train", "held_out"), [("set", "TRAIN", "valid"), ("is_valid", False, True)])
def test_a_column_of_splits_is_followed(tmp_path, heading, train, held_out):
    header = f"filename,class,xmin,ymin,xmax,ymax,{heading}"
    dataset = read_table(tmp_path, header, "file class corners", lambda item: [train if item.seed else held_out])
    assert list(sides(dataset).values()) == ["eval", "train", "train", "train"]


def test_splits_that_cannot_be_followed_are_reported(tmp_path):
    header = "filename,class,xmin,ymin,xmax,ymax,split"
    dataset = read_table(tmp_path, header, "file class corners", lambda item: ["AB"[item.seed % 2]])
    assert found(dataset, "split_not_followed") == ["boxes.csv"]
