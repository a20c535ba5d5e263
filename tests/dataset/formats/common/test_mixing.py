import itertools
import json

import pytest
from labelled_data import (
    WRITERS,
    boxes_of,
    coco_document,
    found,
    pixel_boxes,
    put,
    read,
    samples,
    sides,
    write_images,
    write_voc,
    write_yolo,
)

from shardline.core.errors import InputError


@pytest.mark.parametrize(("first", "second"), itertools.combinations(["voc", "coco", "yolo", "csv"], 2))
def test_two_formats_are_read_together(tmp_path, first, second):
    WRITERS[first](tmp_path, samples(2))
    WRITERS[second](tmp_path, samples(4, 2))
    dataset = read(tmp_path)
    assert dataset.format == f"{first}+{second}"
    assert pixel_boxes(dataset) == boxes_of(samples(6))


def test_an_image_in_both_formats_counts_once_and_a_difference_is_reported(tmp_path):
    write_yolo(tmp_path, [samples(1)[0]._replace(boxes=[("cat", 20, 20, 40, 40)]), *samples(3, 1)])
    write_voc(tmp_path / "images", samples(4))
    dataset = read(tmp_path)
    assert pixel_boxes(dataset) == boxes_of(samples(4))
    assert found(dataset, "conflicting_annotations") == ["images/img0.jpg"]


def test_class_numbers_are_not_mixed_with_names(tmp_path):
    write_voc(tmp_path, samples(2))
    write_yolo(tmp_path, samples(2, 2), names=None)
    with pytest.raises(InputError, match="its classes are numbers"):
        read(tmp_path)
    assert pixel_boxes(read(tmp_path, classes={"0": "cat", "1": "dog"})) == boxes_of(samples(4))


def test_each_format_may_bring_one_split(tmp_path):
    write_voc(tmp_path / "val", samples(2))
    write_images(tmp_path / "photos", samples(2, 2))
    put(tmp_path / "train.json", json.dumps(coco_document(samples(2, 2))))
    assert sides(read(tmp_path)) == {"img0": "eval", "img1": "eval", "img2": "train", "img3": "train"}


def test_an_image_is_left_out_for_its_true_reason(tmp_path):
    write_voc(tmp_path, samples(5))
    write_images(tmp_path, samples(2, 5))
    put(tmp_path / "img5.json", '{"regions": [[1, 2, 3, 4]]}')
    (tmp_path / "img0.jpg").rename(tmp_path / "img0.dcm")
    dataset = read(tmp_path, max_skipped=1)
    reasons = {finding.file: finding.kind for finding in dataset.findings if finding.action == "skipped"}
    unsupported = dict.fromkeys(["img0.dcm", "img0.xml"], "unsupported_image")
    assert reasons == unsupported | {"img5.jpg": "unread_labels", "img6.jpg": "unlabelled"}


@pytest.mark.parametrize(("folders", "expected"), [("cat dog", [""]), ("seq1 seq2", []), ("train val", [])])
def test_class_folders_with_boxes_could_be_either_task(tmp_path, folders, expected):
    for position, folder in enumerate(folders.split()):
        write_voc(tmp_path / folder, samples(2, 2 * position))
    assert found(read(tmp_path), "either_task") == expected
    assert found(read(tmp_path, task="detection"), "either_task") == []
