import json

import pytest
from exported_data import (
    class_of,
    classes_by_image,
    label_studio_annotation,
    label_studio_rectangles,
    label_studio_task,
)
from labelled_data import boxes_of, found, pixel_boxes, put, read, samples, write_images

from shardline.core.errors import InputError

FIRST, *OTHERS = samples(6)
FIRST = FIRST._replace(stem="my cat (1)", size=(200, 100))
RECTANGLE = {"x": 25, "y": 10, "width": 20, "height": 30}
CAT = {"rectanglelabels": ["cat"]}


def read_with(folder, annotations, address="/data/upload/1/0a1b2c3d-my_cat_1.jpg", **task_fields):
    write_images(folder / "photos", [FIRST, *OTHERS])
    tasks = [label_studio_task(FIRST, annotations, address) | task_fields]
    for item in OTHERS:
        tasks.append(label_studio_task(item, [label_studio_annotation(item, label_studio_rectangles(item))]))
    put(folder / "export.json", json.dumps(tasks))
    return read(folder)


def annotation(*values, **fields):
    return label_studio_annotation(FIRST, values, **fields)


@pytest.mark.parametrize(
    ("values", "corners"),
    [
        ([RECTANGLE | CAT | {"rotation": 90}], (20, 10, 50, 50)),  # about its top left corner, in pixels
        ([RECTANGLE | CAT | {"rotation": 30}], (35, 10, 84.64, 55.98)),
        ([RECTANGLE, RECTANGLE | {"labels": ["cat"]}, RECTANGLE | {"choices": ["blurred"]}], (50, 10, 90, 40)),
        ([RECTANGLE, RECTANGLE | {"choices": ["cat"]}], (50, 10, 90, 40)),
        ([{"points": [[10, 20], [30, 5], [25, 40]], "polygonlabels": ["cat"]}], (20, 5, 60, 40)),
        (
            [{"x": 50, "y": 50, "radiusX": 10, "radiusY": 5, "rotation": 90, "ellipselabels": ["cat"]}],
            (95, 30, 105, 70),
        ),
        ([RECTANGLE | CAT, {"x": 30, "y": 20, "width": 0.5, "keypointlabels": ["eye"]}], (50, 10, 90, 40)),
    ],
)
def test_a_region_becomes_one_upright_box(tmp_path, values, corners):
    assert pixel_boxes(read_with(tmp_path, [annotation(*values)]))[FIRST.stem] == [("cat", *corners)]


@pytest.mark.parametrize(
    "address",
    [
        "/data/local-files/?d=home%2Fphotos/my%20cat%20%281%29.jpg",
        "https://example.invalid/photos/my%20cat%20(1).jpg?signature=a/b.png",
        "s3://bucket/my cat (1).jpg",
    ],
)
def test_an_address_is_only_matched(tmp_path, address):
    assert FIRST.stem in pixel_boxes(read_with(tmp_path, [annotation(RECTANGLE | CAT)], address))


def test_of_several_annotations_one_is_used(tmp_path):
    def at(x, **fields):
        return annotation(RECTANGLE | CAT | {"x": x}, **fields)

    annotations = [
        at(5, updated_at="2024-03"),
        at(10, updated_at="2024-01"),
        at(15, updated_at="2025", was_cancelled=True),
    ]
    dataset = read_with(tmp_path, annotations)
    assert pixel_boxes(dataset)[FIRST.stem] == [("cat", 10, 10, 50, 40)]
    assert found(dataset, "several_annotations") == ["export.json"]
    assert pixel_boxes(read_with(tmp_path, [at(20, ground_truth=True), *annotations]))[FIRST.stem][0][1] == 40


@pytest.mark.parametrize("annotations", [[], [annotation(was_cancelled=True)]])
def test_a_task_that_nobody_annotated_is_unlabelled_whatever_was_predicted(tmp_path, annotations):
    dataset = read_with(tmp_path, annotations, predictions=[annotation(RECTANGLE | CAT)])
    assert found(dataset, "unlabelled") == ["photos/my cat (1).jpg"]


def test_a_flat_export_does_not_guess_which_text_is_the_choice(tmp_path):
    write_images(tmp_path, OTHERS)
    bookkeeping = {"annotator": 1, "annotation_id": 1}
    records = [{"image": f"{item.stem}.jpg", "camera": "A", "pet": "cat"} | bookkeeping for item in OTHERS]
    put(tmp_path / "export.json", json.dumps(records))
    with pytest.raises(InputError, match="either 'camera' or 'pet' could be the chosen class"):
        read(tmp_path)


@pytest.mark.parametrize("extension", ["", ".json"])
def test_a_storage_has_a_file_for_each_annotation(tmp_path, extension):
    write_images(tmp_path / "photos", OTHERS)
    redone = OTHERS[0]._replace(boxes=[("cat", 8, 12, 16, 24)])
    for number, item in enumerate([*OTHERS, redone, OTHERS[1]._replace(boxes=[])]):
        fields = {"updated_at": f"202{number}", "was_cancelled": not item.boxes}
        task = {"id": item.seed, "data": {"image": f"s3://bucket/{item.stem}.jpg"}}
        saved = label_studio_annotation(item, label_studio_rectangles(item), task=task, **fields)
        put(tmp_path / f"out/{500 + number}{extension}", json.dumps(saved))
    assert pixel_boxes(read(tmp_path)) == boxes_of([*OTHERS, redone])


def test_of_several_choices_the_user_names_the_class(tmp_path):
    write_images(tmp_path, OTHERS)
    tasks = []
    for item in OTHERS:
        saved = label_studio_annotation(item, [{"choices": ["sharp"]}, {"choices": [class_of(item)]}])
        saved["result"][1]["from_name"] = "pet"
        tasks.append(label_studio_task(item, [saved]))
    put(tmp_path / "export.json", json.dumps(tasks))
    assert classes_by_image(read(tmp_path, class_column="pet")) == {item.stem: class_of(item) for item in OTHERS}
