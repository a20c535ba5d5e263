import json

import pytest
from exported_data import json_lines, messages, table
from labelled_data import Sample, boxes_of, pixel_boxes, put, read, write_images

from shardline.core.errors import InputError

SPREAD = [(2, 3, 30, 20), (40, 30, 62, 46), (20, 4, 60, 44), (44, 2, 63, 12), (1, 30, 20, 47), (30, 20, 64, 48)]
TOP_LEFT = [(2 + step, 3, 20 + step, 20) for step in range(6)]  # these fit in two ways
LAYOUTS = {
    "xyxy": lambda xmin, ymin, xmax, ymax: [xmin, ymin, xmax, ymax],
    "xywh": lambda xmin, ymin, xmax, ymax: [xmin, ymin, xmax - xmin, ymax - ymin],
    "cxcywh": lambda xmin, ymin, xmax, ymax: [(xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin],
}


def written(folder, corners, layout):
    """The samples, and each one's file name with its four numbers."""
    items = [Sample(f"img{seed}", seed, [("cat", *box)]) for seed, box in enumerate(corners)]
    write_images(folder, items)
    return items, [(f"{item.stem}.jpg", LAYOUTS[layout](*item.boxes[0][1:])) for item in items]


def put_table(folder, boxes, heading="bbox"):
    put(folder / "boxes.csv", table([["image", "class", heading], *([name, "cat", box] for name, box in boxes)]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_boxes_together_decide_what_a_bbox_means(tmp_path, layout):
    items, boxes = written(tmp_path, SPREAD, layout)
    put_table(tmp_path, boxes)
    dataset = read(tmp_path)
    assert pixel_boxes(dataset) == boxes_of(items)
    assert bool(messages(dataset, "box_layout")) == (layout != "xywh")


def test_a_bbox_that_fits_in_two_ways_needs_a_setting_or_a_heading(tmp_path):
    items, boxes = written(tmp_path, TOP_LEFT, "xyxy")
    put_table(tmp_path, boxes)
    with pytest.raises(InputError, match=r"fit their images both as .* data\.box_layout=xywh or xyxy"):
        read(tmp_path)
    assert pixel_boxes(read(tmp_path, box_layout="xyxy")) == boxes_of(items)
    put_table(tmp_path, boxes, "bbox (xyxy)")
    assert pixel_boxes(read(tmp_path)) == boxes_of(items)


@pytest.mark.parametrize(
    ("corners", "layout", "message"),
    [(SPREAD, "xyxy", "all are read as two corners"), (TOP_LEFT, "xywh", "they also fit as two corners")],
)
def test_hugging_faces_layout_stands_unless_the_boxes_say_otherwise(tmp_path, corners, layout, message):
    items, boxes = written(tmp_path, corners, layout)
    records = [{"file_name": name, "objects": [{"bbox": box, "category": "cat"}]} for name, box in boxes]
    put(tmp_path / "metadata.jsonl", json_lines(records))
    dataset = read(tmp_path)
    assert pixel_boxes(dataset) == boxes_of(items)
    assert message in messages(dataset, "box_layout")[0]


def test_create_ml_with_a_corner_in_place_of_the_centre(tmp_path):
    items, boxes = written(tmp_path, SPREAD, "xywh")
    records = []
    for name, box in boxes:
        coordinates = dict(zip(("x", "y", "width", "height"), box, strict=True))
        records.append({"imagefilename": name, "annotation": [{"label": "cat", "coordinates": coordinates}]})
    put(tmp_path / "annotations.json", json.dumps(records))
    dataset = read(tmp_path)
    assert pixel_boxes(dataset) == boxes_of(items)
    assert "all are read as left, top, width and height" in messages(dataset, "box_layout")[0]
