import pytest
from labelled_data import boxes_of, found, pixel_boxes, put, read, samples, write_images, write_yolo

from shardline.core.errors import InputError
from shardline.dataset.annotations import Findings, Unusable
from shardline.dataset.formats.yolo.rows import decide_convention, parse_rows


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../a/images\nval: ../b/images",
        "train: /content/set/a/images\nval: C:\\set\\b\\images",
        "path: ../set\ntrain: [a]\nval: held.txt\ntest:",
    ],
)
def test_data_yaml_gives_names_and_splits(tmp_path, paths):
    write_yolo(tmp_path / "a", samples(8), names=None)
    write_yolo(tmp_path / "b", samples(4, 8), names=None)
    put(tmp_path / "held.txt", "".join(f"./b/images/img{i}.jpg\n" for i in range(8, 12)))
    config = put(tmp_path / "data.yaml", paths + "\nnames:\n  0: no\n  1: 007\n")
    for data in (tmp_path, config):
        summary = read(data).summary()
        assert summary.splits == {"train": 8, "eval": 4}
        assert summary.classes == ["007", "no"]


def test_the_same_folder_for_train_and_val_is_split(tmp_path):
    write_yolo(tmp_path, samples())
    put(tmp_path / "data.yaml", "train: images\nval: images\nnames: [cat, dog]")
    assert read(tmp_path).split_origin == "80/20 by content hash"


@pytest.mark.parametrize(
    ("yaml", "cause"),
    [("names: [dog, cat]", r"'cat' here, but 'dog' in .*data\.yaml"), ("nc: 3\nnames: [cat, dog]", "nc")],
)
def test_names_that_disagree_are_refused(tmp_path, yaml, cause):
    write_yolo(tmp_path, samples(4))
    put(tmp_path / "data.yaml", yaml)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_outlines_become_boxes_and_bad_rows_skip_their_image(tmp_path):
    write_yolo(tmp_path, samples(6))
    rows = ["0 0.25 0.25 0.5 0.5 0.25 0.75", "0 20 20 10 10", "2 0.5 0.5 0.1 0.1", "0 0.5 0.5"]
    for number, row in enumerate(rows):
        put(tmp_path / f"labels/img{number}.txt", row)
    dataset = read(tmp_path, max_skipped=0.5)
    assert pixel_boxes(dataset) == {"img0": [("cat", 16, 12, 32, 36)]} | boxes_of(samples(2, 4))
    assert len(found(dataset, "unreadable_annotation")) == 3


BOX = "0.7 0.3 0.2 0.4"  # from 0.6, 0.1 to 0.8, 0.5


def read_rows(row):
    rows = parse_rows("a.txt", f"0 {row}\n" * 3)
    findings = Findings()
    box = decide_convention(rows, False, findings).box(rows[0], "cat")
    return box.xyxy, bool(findings.all)


@pytest.mark.parametrize(
    ("row", "is_reported"),
    [
        (f"{BOX} 0", False),
        (f"{BOX} 0.93", True),
        (f"{BOX} 17", True),
        (f"1 {BOX}", True),
        (f"{BOX} 0.93 17", True),
        (f"{BOX} 0.65 0.2 2 0 0 0", True),
        (f"{BOX} 0.65 0.2 0.9 0.7 0.4 0.8", True),
        (f"{BOX} 0.65 0.2 0.7 0.4 0 0", True),
        ("0.6 0.3 0.7 0.1 0.8 0.3 0.7 0.5", False),
        ("0.6 0.3 0.7 0.1 0.8 0.3 0.7 0.5 0.93", True),
        ("0.6 0.1 0.8 0.2 0.7 0.5", False),
    ],
)
def test_values_beyond_the_box_are_told_apart(row, is_reported):
    assert read_rows(row) == (pytest.approx((0.6, 0.1, 0.8, 0.5)), is_reported)


def test_a_turned_box_in_the_middle_is_not_taken_for_keypoints():
    assert read_rows("0.5 0.5 0.6 0.5 0.6 0.6 0.5 0.6") == (pytest.approx((0.5, 0.5, 0.6, 0.6)), False)


@pytest.mark.parametrize("angle", [-30, 1.57, -0.2])
def test_an_angle_is_not_ignored(angle):
    with pytest.raises(Unusable, match="angle"):
        read_rows(f"{BOX} {angle}")


def with_class_numbers(folder, numbers, name, text):
    write_yolo(folder, samples(len(numbers)), names=None)
    for position, number in enumerate(numbers):
        put(folder / f"labels/img{position}.txt", f"{number} {BOX}")
    put(folder / name, text)
    return [boxes[0][0] for boxes in pixel_boxes(read(folder, max_skipped=1)).values()]


@pytest.mark.parametrize(
    ("numbers", "name", "text"),
    [
        ((0, 2), "classes.txt", "cat\n\ndog\n"),
        ((0, 1), "classes.txt", "\ncat\n\ndog\n\n"),
        ((0, 1), "classes.txt", "# our pets\ncat\ndog"),
        ((1, 2), "classes.txt", "1 cat\n2 dog"),
        ((0, 1), "obj.names", "0: cat\n1: dog"),
        ((0, 1), "predefined_classes.txt", "cat\ndog"),
        ((1, 2), "data.yaml", "names: {1: cat, 2: dog}"),
        ((0, 1), "notes.json", '{"categories": [{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]}'),
    ],
)
def test_the_rows_show_how_the_names_are_counted(tmp_path, numbers, name, text):
    assert with_class_numbers(tmp_path, numbers, name, text) == ["cat", "dog"]


@pytest.mark.parametrize(
    ("numbers", "name", "text", "cause"),
    [
        ((1, 2, 3), "classes.txt", "cat\ndog\nbird", "count from 1"),
        ((0, 1, 1), "data.yaml", "names: {1: cat, 2: dog}", "count from 0"),
        ((0, 2), "classes.txt", "cat\n\ndog\nbird", "class 2 may be 'dog' or 'bird'"),
    ],
)
def test_names_that_may_have_shifted_are_refused(tmp_path, numbers, name, text, cause):
    with pytest.raises(InputError, match=cause):
        with_class_numbers(tmp_path, numbers, name, text)


@pytest.mark.parametrize(("numbers", "text"), [((1, 2), "cat\ndog\nbird"), ((0, 1), "__background__\ncat\ndog")])
def test_an_unused_end_of_the_list_is_reported(tmp_path, numbers, text):
    with_class_numbers(tmp_path, numbers, "classes.txt", text)
    assert found(read(tmp_path), "class_numbers") == ["classes.txt"]


@pytest.mark.parametrize(("config", "unlabelled", "negatives"), [(True, 2, 2), (False, 2, 0), (True, 5, 0)])
def test_beside_a_data_yaml_a_few_images_without_labels_are_backgrounds(tmp_path, config, unlabelled, negatives):
    write_yolo(tmp_path, samples(4))
    write_images(tmp_path / "images", samples(unlabelled, 4))
    write_images(tmp_path / "plots", samples(1, 9))
    if config:
        put(tmp_path / "data.yaml", "names: [cat, dog]")
    assert sum(not example.boxes for example in read(tmp_path).examples) == negatives


@pytest.mark.parametrize("paths", ["train: images\nval: images", "train: images\nval: /gone/valid"])
def test_paths_that_hold_nothing_out_are_reported(tmp_path, paths):
    write_yolo(tmp_path, samples(4))
    put(tmp_path / "data.yaml", f"{paths}\nnames: [cat, dog]")
    assert found(read(tmp_path), "split_not_followed") == ["data.yaml"]


THREE_BOXES = [
    item._replace(boxes=[*item.boxes, ("dog", 48, 24, 56, 36), ("cat", 36, 30, 44, 42)]) for item in samples()
]


def write_on_one_line(folder, items, between):
    write_yolo(folder, items)
    for path in (folder / "labels").iterdir():
        path.write_text(between.join(path.read_text().splitlines()) + between)


@pytest.mark.parametrize("between", [" ", " 0.9 "])
def test_several_boxes_on_one_line_are_no_outline(tmp_path, between):
    items = [item._replace(boxes=item.boxes[: 1 + item.seed % 3]) for item in THREE_BOXES]
    write_on_one_line(tmp_path, items, between)
    assert pixel_boxes(read(tmp_path)) == boxes_of(items)


def test_boxes_that_run_into_each_other_are_refused(tmp_path):
    write_on_one_line(tmp_path, THREE_BOXES, "")
    with pytest.raises(InputError, match=r"img0\.txt: line 1 seems to hold several boxes"):
        read(tmp_path)


def test_an_outline_that_touches_the_edges_like_several_boxes_stays_one(tmp_path):
    write_yolo(tmp_path, samples())
    for item in samples():
        edge = 0.9 if item.seed else 1
        outline = f"0 0.25 0.25 0.5 0.25 {edge} 0.5 0.75 0.75 0.5 {edge} 0.3 0.75 0.25 0.5"
        put(tmp_path / f"labels/{item.stem}.txt", outline)
    assert pixel_boxes(read(tmp_path))["img0"] == [("cat", 16, 12, 64, 48)]


@pytest.mark.parametrize(("prefix", "is_upload"), [("0a1b2c3d-", True), ("12345678__", True), ("20240131-", False)])
def test_label_studios_uploads_find_the_original_photos(tmp_path, prefix, is_upload):
    write_yolo(tmp_path, samples())
    (tmp_path / "labels/img0.txt").rename(tmp_path / f"labels/{prefix}img0.txt")
    assert ("img0" in pixel_boxes(read(tmp_path))) == is_upload
