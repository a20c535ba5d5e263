import json

import numpy as np
import pytest
from labelled_data import (
    Sample,
    coco_document,
    csv_text,
    detection_features,
    encoded,
    exif,
    found,
    pixel_boxes,
    put,
    read,
    record_bytes,
    sample_image,
    samples,
    voc_xml,
    write_voc,
)
from PIL import Image

from shardline.core.data import tfrecord
from shardline.core.data.sources import read_source
from shardline.core.errors import InputError
from shardline.core.images import decode_upright
from shardline.dataset import limits

CAT = ("cat", 4, 6, 30, 40)


@pytest.fixture
def data(tmp_path):
    write_voc(tmp_path, samples())
    return tmp_path


@pytest.mark.parametrize(
    ("boxes", "size", "kind", "expected"),
    [
        ([CAT], (0, 0), "missing_size", [CAT]),
        ([("cat", -3, 6, 70, 40)], (64, 48), "box_past_edge", [("cat", 0, 6, 64, 40)]),
        ([("cat", 30, 40, 4, 6)], (64, 48), "swapped_corners", [CAT]),
        ([CAT, ("dog", 9, 9, 9, 20)], (64, 48), "empty_box", [CAT]),
        ([CAT, ("dog", 70, 9, 90, 20)], (64, 48), "empty_box", [CAT]),
        ([(" C at", *CAT[1:])], (64, 48), "label_spelling", [CAT]),
        ([("cat", 0.25, 0.5, 0.5, 1)], (64, 48), "box_fractions", [("cat", 16, 24, 32, 48)]),
    ],
)
def test_unambiguous_faults_are_repaired_and_reported(data, boxes, size, kind, expected):
    text = voc_xml(Sample("img0", 0, boxes, size))
    annotation = put(data / "img0.xml", text)
    dataset = read(data)
    assert pixel_boxes(dataset)["img0"] == expected
    assert found(dataset, kind) == ["img0.jpg"]
    assert annotation.read_text() == text


@pytest.mark.parametrize(
    ("file", "content", "kind"),
    [
        ("img0.jpg", encoded(sample_image(0))[:-200], "unreadable_image"),
        ("img0.jpg", encoded(sample_image(0), "PNG")[:-200], "unreadable_image"),
        ("img0.jpg", b"", "unreadable_image"),
        ("img0.xml", voc_xml(Sample("img0", 0, [CAT], (640, 480))), "wrong_size"),
        ("img0.xml", voc_xml(Sample("img0", 0, [CAT], (48, 64))), "wrong_size"),
        ("img0.xml", voc_xml(Sample("img0", 0, [("cat", 100, 100, 200, 200)])), "boxes_outside"),
        ("img0.xml", voc_xml(Sample("img0", 0, [("\u200b", *CAT[1:])])), "unreadable_annotation"),
        ("img0.xml", voc_xml(Sample("img0", 0, [("cat", 1, 1, 1e308, 1e308)])), "unreadable_annotation"),
        ("img0.xml", voc_xml(Sample("img0", 0, [CAT] * (limits.MAX_BOXES_PER_IMAGE + 1))), "too_many_boxes"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_an_unusable_image_is_skipped_and_reported(data, file, content, kind):
    put(data / file, content)
    dataset = read(data)
    assert "img0" not in pixel_boxes(dataset)
    skipped = [(finding.kind, finding.file) for finding in dataset.findings if finding.action == "skipped"]
    assert skipped == [(kind, "img0.jpg")]


def test_too_many_skipped_images_refuse_the_set(data):
    put(data / "img0.jpg", b"<html>")
    (data / "img1.jpg").unlink()
    with pytest.raises(InputError, match=r"2 of 12 labelled images.*data\.max_skipped"):
        read(data)
    assert len(read(data, max_skipped=0.2).examples) == 10


def test_unlabelled_images_are_left_out_and_negatives_kept(data):
    for number in range(6):
        (data / f"img{number}.xml").unlink()
    put(data / "img6.xml", voc_xml(Sample("img6", 6, [])))
    dataset = read(data, max_skipped=0)
    assert len(dataset.examples) == 6
    assert len(found(dataset, "unlabelled")) == 6
    assert pixel_boxes(dataset)["img6"] == []


def marked(size, box):
    image = Image.new("L", size)
    image.paste(255, box[1:])
    return image.convert("RGB")


def assert_box_covers_the_mark(example):
    rows, columns = np.nonzero(np.asarray(decode_upright(read_source(example.source)))[..., 0] > 128)
    covered = np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1])
    assert example.boxes[0][:4] == pytest.approx(covered / ([example.height, example.width] * 2), abs=1e-6)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_annotated_size_tells_in_which_frame_boxes_were_drawn(data, orientation):
    content = encoded(marked((64, 48), CAT), quality=95, exif=exif(orientation))
    upright = decode_upright(content)
    shown = ("cat", *upright.convert("L").point(lambda value: 255 if value > 128 else 0).getbbox())
    frames = [Sample("a", 0, [shown], upright.size)]
    if orientation >= 5:  # only a quarter turn shows in the size
        frames.append(Sample("b", 0, [CAT]))
    for item in frames:
        put(data / f"{item.stem}.jpg", content)
        put(data / f"{item.stem}.xml", voc_xml(item))
    dataset = read(data)
    assert len(found(dataset, "exif_rotation")) == len(frames)
    for example in dataset.examples[: len(frames)]:
        assert_box_covers_the_mark(example)


@pytest.mark.parametrize(("contributor", "lowest"), [("Label Studio", 40), ("", 60)])
def test_boxes_on_the_upright_photo_beside_its_stored_size(tmp_path, contributor, lowest):
    """The tool's name shows it, or one box that lies below the stored height."""
    items = [Sample(f"img{seed}", seed, [("cat", 4, 20 + seed, 16, 40 if seed else lowest)]) for seed in range(6)]
    for item in items:
        stored = marked((48, 64), item.boxes[0]).transpose(Image.Transpose.ROTATE_90)
        put(tmp_path / f"{item.stem}.jpg", encoded(stored, quality=95, exif=exif(6)))
    put(tmp_path / "result.json", json.dumps(coco_document(items) | {"info": {"contributor": contributor}}))
    examples = read(tmp_path).examples
    assert len(examples) == len(items)
    for example in examples:
        assert_box_covers_the_mark(example)


def test_without_sizes_one_box_shows_that_all_were_drawn_on_the_stored_pixels(tmp_path):
    items = [Sample(f"img{seed}", seed, [("cat", 4 + seed, 6, 30 if seed else 60, 20)], ("", "")) for seed in range(6)]
    for item in items:
        put(tmp_path / f"{item.stem}.jpg", encoded(marked((64, 48), item.boxes[0]), quality=95, exif=exif(6)))
    put(tmp_path / "labels.csv", csv_text(items))
    examples = read(tmp_path).examples
    assert len(examples) == len(items)
    for example in examples:
        assert_box_covers_the_mark(example)


def test_boxes_in_records_belong_to_the_stored_pixels(tmp_path):
    records = []
    for orientation in range(1, 9):
        features = detection_features(Sample(str(orientation), 0, [CAT]), {"cat": 1})
        content = encoded(marked((64, 48), CAT), quality=95, exif=exif(orientation))
        records.append(features | {"image/encoded": tfrecord.bytes_feature([content])})
    examples = read(put(tmp_path / "all.record", record_bytes(records))).examples
    assert len(examples) == 8
    for example in examples:
        assert_box_covers_the_mark(example)
