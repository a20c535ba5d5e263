import pytest
from exported_data import class_of, classes_by_image, messages
from labelled_data import found, put, read, samples, sides, write_images, write_voc

from shardline.core.errors import InputError

ITEMS = samples()
CLASSES = {item.stem: class_of(item) for item in ITEMS}


def text(header, row, items=ITEMS):
    """`row` is a template with {stem}, {label}, {cat} and {dog}."""
    lines = [header] if header else []
    for item in items:
        label = class_of(item)
        lines.append(row.format(stem=item.stem, label=label, cat=int(label == "cat"), dog=int(label == "dog")))
    return "\n".join(lines) + "\n"


@pytest.fixture
def data(tmp_path):
    write_images(tmp_path / "train", ITEMS)
    return tmp_path


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{stem}.jpg,{label}"),
        ("id,breed", "{stem},{label}"),
        ("Foto;Tier", "{stem}.jpg;{label}"),
        ("Image labels\n\nLabel\tFile name", "{label}\t{stem}.jpg"),
        (",image_id,label,label_name", "0,{stem}.jpg,{dog},{label}"),
        ("name,labels", "{stem}.jpg,['{label}']"),
        ("filename, Unlabeled, cat, dog", "{stem}.jpg, 0, {cat}, {dog}"),
        ("image,cat,dog,age", "{stem},{cat}.0,{dog}.0,7"),
    ],
)
def test_the_columns_that_tables_have(data, header, row):
    put(data / "labels.csv", text(header, row))
    assert classes_by_image(read(data)) == CLASSES


def test_a_one_hot_class_may_have_any_name_and_a_bad_cell_costs_only_its_row(data):
    rows = text("filename,box,text,target", "{stem}.jpg,{cat},{dog},0", ITEMS[2:])
    put(data / "_classes.csv", rows + "img0.jpg,0,0,1e0\nimg1.jpg,#REF!,1,0\n")
    dataset = read(data)
    assert dataset.labels == {0: "box", 1: "target", 2: "text"}
    assert found(dataset, "unreadable_annotation") == ["train/img1.jpg"]


def test_a_competitions_test_set_stays_unlabelled(data):
    unseen = samples(3, 20)
    write_images(data / "test", unseen)
    put(data / "train.csv", text("id,label", "{stem},{label}"))
    put(data / "test.csv", text("id", "{stem}", unseen))
    put(data / "sample_submission.csv", text("id,label", "{stem},cat", unseen))
    put(data / "guesses.csv", text("id,label,confidence", "{stem},cat,0.5", unseen))
    dataset = read(data)
    assert classes_by_image(dataset) == CLASSES
    assert len(found(dataset, "unlabelled")) == 3


def test_tables_named_after_splits_give_the_split(data):
    put(data / "train.csv", text("image,label", "{stem}.jpg,{label}", ITEMS[2:]))
    put(data / "val.csv", text("image,label", "{stem}.jpg,{label}", ITEMS[:2]))
    assert [stem for stem, split in sides(read(data)).items() if split == "eval"] == ["img0", "img1"]


@pytest.mark.parametrize(
    ("header", "row", "both"),
    [
        ("image,label", "{stem}.jpg,{label}", "img0.jpg,cat dog"),
        ("image,label", "{stem}.jpg,{label}", "img0.jpg,cat\nimg0.jpg,dog"),
        ("image,cat,dog", "{stem}.jpg,{cat},{dog}", "img0.jpg,1,1"),
    ],
)
def test_an_image_of_two_classes_is_skipped(data, header, row, both):
    put(data / "labels.csv", text(header, row, ITEMS[1:]) + both)
    dataset = read(data)
    assert "img0" not in sides(dataset)
    assert "has the classes 'cat' and 'dog'" in messages(dataset, "several_classes")[0]


def test_two_tables_that_disagree_are_refused(data):
    put(data / "anna.csv", text("image,label", "{stem}.jpg,{label}"))
    put(data / "ben.csv", text("image,label", "{stem}.jpg,cat"))
    with pytest.raises(InputError, match=r"anna\.csv and ben\.csv give it different"):
        read(data)


@pytest.fixture
def class_folders(tmp_path):
    write_images(tmp_path / "cat", ITEMS[0::2])
    write_images(tmp_path / "dog", ITEMS[1::2])
    return tmp_path


def test_a_table_that_repeats_the_class_folders_loses_no_name_and_no_image(class_folders):
    put(class_folders / "index.csv", text("path,label", "{label}/{stem}.jpg,{dog}", ITEMS[:5]))
    assert classes_by_image(read(class_folders)) == CLASSES


def test_a_table_that_differs_from_the_class_folders_is_used_only_if_it_labels_most_images(class_folders):
    put(class_folders / "fixed.csv", text("path,label", "{stem}.jpg,{label}", ITEMS[1:]) + "img0.jpg,dog")
    dataset = read(class_folders)
    assert classes_by_image(dataset) == CLASSES | {"img0": "dog"}
    assert found(dataset, "conflicting_annotations") == ["fixed.csv"]
    put(class_folders / "fixed.csv", "path,label\nimg0.jpg,dog\nimg1.jpg,cat\n")
    with pytest.raises(InputError, match="lists 2 of 12 images, and differs from their class folders"):
        read(class_folders)


def test_a_tables_names_go_before_folders_that_happen_to_divide_the_images_alike(class_folders):
    put(class_folders / "sounds.csv", text("path,label", "{stem}.jpg,sound {dog}"))
    assert list(read(class_folders).labels.values()) == ["sound 0", "sound 1"]


def test_a_table_of_something_else_does_not_replace_the_class_folders(class_folders):
    put(class_folders / "credits.csv", text("file,photographer", "{stem}.jpg,Studio {dog}"))
    assert classes_by_image(read(class_folders)) == CLASSES


def test_boxes_go_before_a_table_of_classes(tmp_path):
    write_voc(tmp_path, ITEMS)
    put(tmp_path / "labels.csv", text("image,label", "{stem}.jpg,{label}"))
    assert read(tmp_path).task == "detection"
    assert classes_by_image(read(tmp_path, task="classification")) == CLASSES


def test_a_table_without_a_usual_heading_or_extensions(data):
    put(data / "train.csv", text("id_code,diagnosis", "{stem},{label}"))
    assert classes_by_image(read(data)) == CLASSES


@pytest.mark.parametrize("folders", [["images"], ["part_1", "part_2"]])
@pytest.mark.parametrize(
    ("header", "row"),
    [("case,image_id,Dx,sex", "c{stem},{stem},{label},m"), ("isic_id,Dx,smoker,male", "{stem},{label},{cat},0")],
)
def test_among_other_facts_the_user_names_the_class(tmp_path, folders, header, row):
    for item in ITEMS:
        write_images(tmp_path / folders[item.seed // 3 % len(folders)], [item])
    put(tmp_path / "metadata.csv", text(header, row))
    for chosen in (None, "diagnosis"):
        with pytest.raises(InputError, match=r"metadata\.csv: .*'Dx'.* data\.class_column"):
            read(tmp_path, class_column=chosen)
    assert classes_by_image(read(tmp_path, class_column="dx")) == CLASSES


def test_the_named_column_goes_before_a_usual_one_and_before_class_folders(class_folders):
    put(class_folders / "metadata.csv", text("file_name,label,pose", "{label}/{stem}.jpg,{label},pose {dog}"))
    assert list(read(class_folders, class_column="pose").labels.values()) == ["pose 0", "pose 1"]


def test_a_class_column_needs_a_table(class_folders):
    with pytest.raises(InputError, match="no table of images has classes in a column 'dx'"):
        read(class_folders, class_column="dx")


def write_cells(folder, cells):
    rows = (f'{item.stem}.jpg,"{cells[item.seed % len(cells)]}"\n' for item in ITEMS)
    put(folder / "labels.csv", "image,labels\n" + "".join(rows))


@pytest.mark.parametrize(
    "cells",
    [
        ["field sunny", "field foggy", "field lake sunny", "field foggy lake"],
        ["16 0", "7 1", "0 7", "1 16"],
        ["Drama|Film Noir", "Comedy|Drama", "Comedy|Film Noir"],
    ],
)
def test_combinations_of_tags_are_no_classes(data, cells):
    write_cells(data, cells)
    assert read(data).task == "multilabel"
    with pytest.raises(InputError, match=r"line 2 has several tags.*data\.task=multilabel"):
        read(data, task="classification")
    assert len(read(data, classes={cells[0]: "first"}).labels) == len(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["red apple", "green apple", "red pepper", "green pepper"],
        ["tomato early blight", "tomato late blight", "potato early blight", "potato healthy"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
        ["apple", "apple, red", "apple, green"],
        ["limit 80", "end limit 80", "limit 50", "stop"],
    ],
)
def test_names_of_several_words_are_classes(data, cells):
    write_cells(data, cells)
    assert sorted(read(data).labels.values()) == sorted(cells)


def test_rows_of_zeros_are_a_class_or_unlabelled_as_the_user_says(data):
    rows = [f"{item.stem},{float(item.seed % 3 == 0)},{float(item.seed % 3 == 1)}\n" for item in ITEMS]
    put(data / "truth.csv", "image_id,rust,scab\n" + "".join(rows))
    with pytest.raises(InputError, match=r"4 of 12 .* truth\.csv, line \d+: every class is zero"):
        read(data)
    expected = {item.stem: ("rust", "scab", "healthy")[item.seed % 3] for item in ITEMS}
    assert classes_by_image(read(data, classes={"none": "healthy"})) == expected
    assert len(read(data, classes={"none": None}).examples) == 8


def test_empty_cells_of_a_one_hot_table_are_not_labelled_yet(data):
    put(data / "labels.csv", text("image,cat,dog", "{stem},{cat},{dog}", ITEMS[:6]) + text("", "{stem},,", ITEMS[6:]))
    assert len(found(read(data), "unlabelled")) == 6


def test_run_lengths_are_no_classes_although_most_cells_are_empty(data):
    rows = text("ImageId,EncodedPixels", "{stem}.jpg,", ITEMS[2:])
    put(data / "train.csv", rows + "img0.jpg,264 17 265 33\nimg1.jpg,360 1 361 4\n")
    with pytest.raises(InputError, match="no column is clearly the class"):
        read(data)
