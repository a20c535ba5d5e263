import base64
import json
import shutil

import pytest
from exported_data import labelme_document, messages, write_labelme
from labelled_data import boxes_of, encoded, found, pixel_boxes, put, read, sample_image, samples

from shardline.core.data.sources import read_source

ITEMS = samples()


def shape(kind, *points, **fields):
    return {"label": "cat", "shape_type": kind, "points": list(points)} | fields


def read_with(folder, *shapes):
    write_labelme(folder, ITEMS)
    put(folder / "img0.json", labelme_document(ITEMS[0], list(shapes)))
    return read(folder)


@pytest.mark.parametrize(
    ("drawn", "corners"),
    [
        (shape("polygon", [10, 20], [30, 5], [25, 40]), (10, 5, 30, 40)),
        (shape(None, [10, 20], [30, 5], [25, 40]), (10, 5, 30, 40)),
        (shape("circle", [20, 20], [23, 24]), (15, 15, 25, 25)),
        (shape("oriented_rectangle", [20, 5], [30, 15], [25, 20], [15, 10]), (15, 5, 30, 20)),
    ],
)
def test_a_shape_becomes_the_box_around_it(tmp_path, drawn, corners):
    assert pixel_boxes(read_with(tmp_path, drawn))["img0"] == [("cat", *corners)]


def test_outlines_of_one_group_are_one_object(tmp_path):
    left = shape("polygon", [2, 2], [10, 2], [10, 20], group_id=0)
    right = shape("polygon", [30, 4], [40, 4], [40, 30], group_id=0)
    alone = shape("polygon", [50, 2], [60, 2], [60, 9])
    assert pixel_boxes(read_with(tmp_path, left, right, alone))["img0"] == [
        ("cat", 50, 2, 60, 9),
        ("cat", 2, 2, 40, 30),
    ]


def test_an_image_with_only_points_is_no_negative_example(tmp_path):
    dataset = read_with(tmp_path, shape("point", [3, 4]), shape("point", [5, 6]))
    assert "img0" not in pixel_boxes(dataset)
    assert (found(dataset, "no_boxes"), found(dataset, "unlabelled")) == (["img0.jpg"], [])
    assert messages(dataset, "unused_shapes") == ["2 points left out in all, since such a shape is no box"]


@pytest.mark.parametrize("fields", [{"direction": 0.5}, {"shape_type": "blob"}])
def test_a_shape_that_is_not_understood_is_not_passed_over(tmp_path, fields):
    dataset = read_with(tmp_path, shape("rectangle", [2, 2], [20, 9]) | fields)
    assert found(dataset, "unreadable_annotation") == ["img0.json"]


def test_a_renamed_pair_stays_together_and_an_embedded_image_is_passed_over(tmp_path):
    write_labelme(tmp_path, ITEMS)
    document = json.loads(labelme_document(ITEMS[0])) | {"imagePath": "img1.jpg", "imageData": "A" * 50_000}
    put(tmp_path / "img0.json", json.dumps(document, sort_keys=True))
    dataset = read(tmp_path)
    assert pixel_boxes(dataset)["img0"] == ITEMS[0].boxes
    assert found(dataset, "stale_filename") == ["img0.json"]


@pytest.mark.parametrize("zipped", [False, True])
def test_a_file_that_embeds_its_image_needs_no_other(tmp_path, zipped):
    contents = {item.stem: encoded(sample_image(item.seed)) for item in ITEMS}
    for item in ITEMS:
        embedded = base64.b64encode(contents[item.stem]).decode() if item.seed else "damaged"
        document = json.loads(labelme_document(item)) | {"imageData": embedded}
        put(tmp_path / f"data/{item.stem}.json", json.dumps(document))
    data = shutil.make_archive(tmp_path / "data", "zip", tmp_path / "data") if zipped else tmp_path / "data"
    dataset = read(data)
    assert pixel_boxes(dataset) == boxes_of(ITEMS[1:])
    assert read_source(dataset.examples[0].source) == contents["img1"]
    assert found(dataset, "unreadable_image") == ["img0.jpg"]


@pytest.mark.parametrize(
    ("labels", "settings", "classes"),
    [
        (["cat-1 cat-2", "dog-1 dog-2"], {}, "cat dog"),
        (["cat1 cat2 cat3 dog1", "cat1", "dog"], {}, "cat dog"),
        (["cat_0 cat_1", "cat_0"], {}, "cat"),
        (["cat-1 cat-2"], {"classes": {"cat-1": "Tom"}}, "Tom cat-2"),
        (["grade-1 grade-2", "grade-2", "grade-1"], {}, "grade-1 grade-2"),
        (["type1 type1 type2", "type1"], {}, "type1 type2"),
        (["finger1 finger2"], {}, "finger1 finger2"),
    ],
)
def test_numbers_that_count_the_objects_of_an_image_are_no_classes(tmp_path, labels, settings, classes):
    items = []
    for item in ITEMS:
        own = labels[item.seed % len(labels)].split()
        items.append(item._replace(boxes=[(label, 10 * at, 4, 10 * at + 8, 20) for at, label in enumerate(own)]))
    write_labelme(tmp_path, items)
    summary = read(tmp_path, **settings).summary()
    assert (summary.classes, summary.boxes) == (classes.split(), sum(len(item.boxes) for item in items))
