import json

import pytest
from labelled_data import Sample, boxes_of, coco_document, found, pixel_boxes, put, read, samples, write_images

from shardline.core.errors import InputError
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Unusable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats import coco
from shardline.dataset.formats.coco.boxes import box_of
from shardline.dataset.formats.coco.document import parse


def test_the_layout_of_coco_itself(tmp_path):
    for split, items in {"train2017": samples(8), "val2017": samples(4, 8)}.items():
        write_images(tmp_path / split, items)
        put(tmp_path / f"annotations/instances_{split}.json", json.dumps(coco_document(items)))
        put(tmp_path / f"annotations/captions_{split}.json", '{"images": [], "annotations": []}')
    dataset = read(tmp_path)
    assert dataset.summary().splits == {"train": 8, "eval": 4}
    assert pixel_boxes(dataset) == boxes_of(samples())


def test_outlines_crowds_and_ids_as_text(tmp_path):
    write_images(tmp_path, samples(4))
    document = coco_document(samples(4))
    document["annotations"][0] |= {"bbox": [], "segmentation": [[4, 6, 30, 10, 20, 40]], "iscrowd": 1, "image_id": "0"}
    put(tmp_path / "export.json", json.dumps(document).replace("file_name", "File_Name").encode("utf-16"))
    dataset = read(tmp_path)
    assert pixel_boxes(dataset) == boxes_of(samples(4))
    assert [example.boxes[0].crowd for example in dataset.examples] == [True, False, False, False]


CLEAN = json.dumps(coco_document(samples(4)))
CORNERS = coco_document([item._replace(boxes=[("cat", 30, 20, 90, 60)]) for item in samples(4)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN[:-20], "cut off or damaged"),
        ("7", "no list of objects called 'images'"),
        (CLEAN.replace('"id": 1, "file', '"id": 0, "file'), "share the image id"),
        (CLEAN.replace('"category_id": 7', '"category_id": 8'), "which no category has"),
        ('{"images": ' + "[" * 200_000, "nested too deeply"),
        (json.dumps(CORNERS), r"\[x, y, width, height\]"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_unclear_files_are_refused_with_the_cause(tmp_path, text, cause):
    write_images(tmp_path, samples(4))
    with pytest.raises(InputError, match=cause):
        read(put(tmp_path / "export.json", text))


def box_in(fields):
    text = json.dumps({"images": [], "categories": [], "annotations": [fields]})
    return tuple(map(round, box_of(parse([text]).annotations[0], "cat", "it").xyxy))


OUTLINE = [20, 10, 30, 10, 25, 40]


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": [10, 20, 30, 10], "attributes": {"occluded": False, "rotation": 90.0}},
        {"bbox": [20, 10, 10, 30], "attributes": {"rotation": 0.0}, "angle": 0},
        {"bbox": [0, 0, 0, 0], "segmentation": [OUTLINE]},
        {"bbox": [25, 25, 30, 10, 90], "segmentation": OUTLINE},
        {"bbox": [20, 10, 30, 40], "bbox_mode": 0},
    ],
    ids=str,
)
def test_whatever_moves_a_box_is_read(fields):
    assert box_in(fields) == (20, 10, 30, 40)


@pytest.mark.parametrize("fields", [{"bbox": [25, 25, 30, 10, 90]}, {"angle": 0.3}, {"bbox_mode": 4}], ids=str)
def test_a_turn_of_unknown_kind_is_not_ignored(fields):
    with pytest.raises(Unusable, match="turned"):
        box_in({"bbox": [10, 20, 30, 10]} | fields)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda entry: {"bbox": [4, 4, 14, 14], "area": 100}, "two corners"),
        (lambda entry: {"bbox": [4, 4, 14, 14], "segmentation": [[4, 4, 14, 4, 9, 14]]}, "two corners"),
        (lambda entry: {"bbox": [9, 9, 10, 10], "segmentation": [[4, 4, 14, 4, 9, 14]]}, "a centre"),
        (lambda entry: {"image_id": entry["image_id"] + 1}, "image 4 is used but not listed"),
        (lambda entry: {"category_id": 0 if entry["id"] == 0 else 1}, "count from 0 and the list from 1"),
    ],
)
def test_a_convention_shows_in_all_annotations_together(tmp_path, change, cause):
    write_images(tmp_path, samples(4))
    document = coco_document(samples(4))
    document["categories"] = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    for entry in document["annotations"]:
        entry["category_id"] = 1
        entry.update(change(entry))
    put(tmp_path / "export.json", json.dumps(document))
    with pytest.raises(InputError, match=cause):
        read(tmp_path, max_skipped=1)


@pytest.mark.parametrize(
    "document",
    [
        {"categories": [{"id": 0, "name": "cat"}], "info": {"version": "1.0"}},
        {"images": [{"filename": "icon.png", "idiom": "phone"}]},
        {"title": "Pets", "licenses": [{"name": "CC0-1.0"}]},
        {"project": {"images": ["img0.jpg"], "annotations": []}},
        {"images": [{"id": 1, "file_name": "img0.jpg"}], "annotations": [{"image_id": 1, "caption": "A cat"}]},
        [{"image_id": 0, "category_id": 7, "bbox": [1, 1, 9, 9], "score": 0.5}],
    ],
    ids=str,
)
def test_other_json_is_not_taken_for_coco(tmp_path, document):
    put(tmp_path / "train.json", CLEAN)
    put(tmp_path / "test.json", json.dumps(document))
    assert coco.find(DataFiles(str(tmp_path), DataSettings())) == ["train.json"]


def test_one_file_for_each_image(tmp_path):
    items = [*samples(3, stem="test_{}"), Sample("empty", 3, [])]
    write_images(tmp_path / "images", [*items, *samples(1, 4)])
    for item in items:
        put(tmp_path / f"annotations/{item.stem}.json", json.dumps(coco_document([item])))
    put(tmp_path / "annotations/img4.json", '{"ima')
    dataset = read(tmp_path, max_skipped=0.2)
    assert pixel_boxes(dataset) == boxes_of(items)
    assert found(dataset, "unreadable_annotation") == ["annotations/img4.json"]


def test_an_image_that_is_listed_once_for_each_box_keeps_them_all(tmp_path):
    write_images(tmp_path, samples(2))
    again = Sample("img0", 0, [("dog", 1, 1, 9, 9)])
    put(tmp_path / "export.json", json.dumps(coco_document([*samples(2), again])))
    assert pixel_boxes(read(tmp_path))["img0"] == samples(1)[0].boxes + again.boxes
