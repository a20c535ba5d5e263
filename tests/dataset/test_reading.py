import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_data import (
    WRITERS,
    Sample,
    boxes_of,
    encoded,
    found,
    pixel_boxes,
    put,
    read,
    records_in,
    sample_image,
    samples,
    sides,
    write_voc,
    zipped,
)

from shardline.core.errors import InputError
from shardline.store.keys import data_fingerprint


def spans(side):
    return st.sets(st.integers(0, side), min_size=2, max_size=2).map(sorted)


@st.composite
def data_sets(draw):
    labels = st.sampled_from(["cat", "traffic light", "cão", "a&b", 'say "hi", all', "猫", "007", "no"])
    stem = draw(st.sampled_from(["img{}", "Foto nº {} (1)", "a.b,{}", "50%{}"]))
    items = []
    for seed in range(draw(st.integers(2, 5))):
        width = draw(st.integers(16, 90))
        height = draw(st.integers(16, 90))
        fewest_boxes = 1 if seed < 2 else 0  # train and eval each need a labelled image
        boxes = []
        for _ in range(draw(st.integers(fewest_boxes, 3))):
            xmin, xmax = draw(spans(width))
            ymin, ymax = draw(spans(height))
            boxes.append((draw(labels), xmin, ymin, xmax, ymax))
        items.append(Sample(stem.format(seed), seed, list(dict.fromkeys(boxes)), (width, height)))
    return items


@settings(max_examples=15)
@given(items=data_sets())
def test_one_data_set_reads_back_the_same_from_every_format_and_its_zip(tmp_path_factory, items):
    root = tmp_path_factory.mktemp("formats")
    results = []
    for name, write in WRITERS.items():
        write(root / name, items)
        for data in (root / name, zipped(root / name, root / f"{name}.zip")):
            dataset = read(data, cache=root / "cache")
            assert dataset.format == name
            assert pixel_boxes(dataset) == boxes_of(items)
            results.append((dataset.labels, sides(dataset)))
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("voc", "img0.xml"),
        ("voc", "label_map.pbtxt"),
        ("csv", "labels.csv"),
        ("coco", "annotations.json"),
        ("yolo", "labels/img0.txt"),
        ("yolo", "classes.txt"),
        ("yolo", "data.yaml"),
        ("tfrecord", "all.record"),
    ],
)
def test_damaged_annotations_give_a_finding_or_a_clear_error(tmp_path, name, file):
    data = tmp_path / "data"
    WRITERS[name](data, samples(4))
    put(data / "data.yaml", "train: images\nnc: 2\nnames: [cat, dog]\n")
    put(data / "label_map.pbtxt", "item { id: 1 name: 'cat' }\nitem { id: 2 name: 'dog' }\n")
    whole = (data / file).read_bytes()
    intact = pixel_boxes(read(data))
    usual_findings = read(data).findings
    junk = st.sampled_from([b"", b"nan", b"1e999", b"-", b'"', b"<", b"\n", b"\0", b"null", b"[]", b"{}", b"\xff"])

    @settings(max_examples=120)
    @given(st.integers(0, len(whole)), st.sampled_from([0, 1, 2, 5, 20, len(whole)]), junk | st.binary(max_size=6))
    def damage(start, length, replacement):
        put(data / file, whole[:start] + replacement + whole[start + length :])
        try:
            dataset = read(data, cache=tmp_path / "cache", max_skipped=1)
        except InputError as error:
            assert str(data) in str(error)
            return
        if name == "tfrecord":  # checksums show any damage but the loss of whole records, which leaves no trace
            assert pixel_boxes(dataset).items() <= intact.items()
            assert len(dataset.examples) == len(records_in([data / file]))
        else:
            assert len(dataset.examples) == 4 or set(dataset.findings) - set(usual_findings)
        for example in dataset.examples:
            for box in example.boxes:
                assert 0 <= box.xmin < box.xmax <= 1
                assert 0 <= box.ymin < box.ymax <= 1

    damage()


def test_cold_warm_and_damaged_caches_give_the_same_result(tmp_path):
    data = tmp_path / "data"
    cache = tmp_path / "cache"
    write_voc(data, samples())
    put(data / "img0.jpg", (data / "img0.jpg").read_bytes()[:700])
    put(data / "img1.jpg", encoded(sample_image(1).convert("L"), "PNG"))
    uncached = read(data)
    assert read(data, cache) == read(data, cache) == uncached
    (pack,) = cache.iterdir()
    pack.write_bytes(pack.read_bytes().replace(b"48, 64", b"64, 48")[:-50])
    assert read(data, cache) == uncached


def test_a_replaced_image_of_the_same_name_and_size_is_noticed(tmp_path):
    write_voc(tmp_path / "data", samples())
    put(tmp_path / "data/img0.jpg", encoded(sample_image(0), "BMP"))
    before = read(tmp_path / "data", tmp_path / "cache")
    put(tmp_path / "data/img0.jpg", encoded(sample_image(99), "BMP"))
    assert data_fingerprint(read(tmp_path / "data", tmp_path / "cache")) != data_fingerprint(before)


def test_the_cache_stays_a_few_files(tmp_path):
    for start in range(0, 36, 2):
        write_voc(tmp_path / "data", samples(2, start))
        dataset = read(tmp_path / "data", tmp_path / "cache")
    assert len(list((tmp_path / "cache").iterdir())) < 5
    assert dataset == read(tmp_path / "data")


def test_a_warm_read_needs_neither_beam_nor_tensorflow(tmp_path):
    write_voc(tmp_path / "data", samples())
    read(tmp_path / "data", tmp_path / "cache")
    script = """
import sys
from shardline.dataset.reading import DataSettings, Progress, read_dataset
read_dataset(sys.argv[1] + "/data", DataSettings(), progress=Progress(), cache=sys.argv[1] + "/cache")
assert not {"apache_beam", "tensorflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.parametrize(
    ("name", "splits", "boxes", "classes", "kinds"),
    [
        ("bccd", {"train": 205, "eval": 87, "test": 72}, 4886, 3, {"empty_box": 2}),
        ("raccoon", {"train": 160, "eval": 40}, 217, 1, {"colour_mode": 3, "duplicate": 4}),
        ("chess_coco", {"train": 40, "eval": 12, "test": 12}, 716, 13, {}),
        ("cones_yolo", {"train": 80, "eval": 20, "test": 20}, 271, 2, {"video_frames": 1}),
    ],
)
def test_public_detection_sets(real_data, name, splits, boxes, classes, kinds):
    dataset = read(real_data / name)
    summary = dataset.summary()
    assert summary.splits == splits
    assert summary.boxes == boxes
    assert len(summary.classes) == classes
    assert {kind: len(found(dataset, kind)) for kind in kinds} == kinds


def test_public_class_folders(real_data):
    dataset = read(real_data / "sign_digits")
    assert len(dataset.examples) == 2062
    assert len(dataset.labels) == 10
    assert len(found(dataset, "exif_rotation")) == 3
