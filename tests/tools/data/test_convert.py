import json
import random
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from data_cli import shardline
from labelled_data import (
    Sample,
    coco_document,
    encoded,
    exif,
    put,
    read,
    sample_image,
    samples,
    voc_xml,
    write_images,
    write_records,
    write_voc,
    write_yolo,
    zipped,
)
from PIL import Image

from shardline.arguments import LabelFormat
from shardline.core.errors import InputError
from shardline.dataset.formats import FORMATS
from shardline.tools.data import convert as converting
from shardline.tools.data.convert_targets import TARGETS

LABELS = ["cat", "traffic light", "cão", "a&b <c>", 'say "hi", all', "猫", "007", "no", "=1+1", "train", "1 star", "A"]
FOLDER_LABELS = [label for label in LABELS if not set(label) & set('<"')]
STEMS = ["img{}", "Foto nº {} (1)", "a.b,{}", "50%{}", "{}.png", "day{}/frame", "=test_{}", "x{}/classes", "猫{}"]
SPLIT_FOLDERS = ["train", "val", "test"]


def convert(data, to, folder, *options):
    return json.loads(shardline("convert", data, "--to", to, "--out", folder, "--json", *options))


def lost(report):
    return [loss["kind"] for loss in report["lost"]]


def contents(dataset):
    """All that an image is, by the hash of its file, since names may change."""
    images = {}
    for example in dataset.examples:
        sides = (example.height, example.width) * 2
        boxes = [
            (dataset.labels[box.label], *np.round(np.multiply(box[:4], sides), 2).tolist(), box.difficult, box.crowd)
            for box in example.boxes
        ]
        images[example.md5] = (
            example.split,
            [dataset.labels[label] for label in example.instances.image_classes],
            boxes,
        )
    return dataset.labels, images


def random_boxes(rng, size, labels):
    boxes = set()
    for _ in range(rng.randint(1, 4)):
        xmin, xmax = sorted(rng.sample(range(size[0] + 1), 2))
        ymin, ymax = sorted(rng.sample(range(size[1] + 1), 2))
        boxes.add((rng.choice(labels), xmin, ymin, xmax, ymax))
    return sorted(boxes)


def write_random_boxes(folder, rng):
    labels = rng.sample(LABELS, rng.randint(1, 5))
    stem = rng.choice(STEMS)
    for position, split in enumerate(SPLIT_FOLDERS[: rng.randint(2, 3)]):
        for number in range(rng.randint(1, 4)):
            size = (rng.randint(16, 90), rng.randint(16, 90))
            is_negative = number > 0 and rng.random() < 0.3
            boxes = [] if is_negative else random_boxes(rng, size, labels)
            write_voc(folder / split, [Sample(stem.format(number), 10 * position + number, boxes, size)])


def write_random_classes(folder, rng):
    labels = rng.sample(FOLDER_LABELS, rng.randint(2, 4))
    stem = rng.choice(STEMS)
    seeds = iter(range(100))
    for split in SPLIT_FOLDERS[: rng.randint(2, 3)]:
        for label in labels:
            items = [Sample(stem.format(number), next(seeds), []) for number in range(rng.randint(1, 2))]
            write_images(folder / split / label, items)


def test_every_format_with_a_writer_is_a_target():
    assert {format.name for format in FORMATS if format.write} == set(TARGETS) == set(get_args(LabelFormat))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(1, 25))])
@pytest.mark.parametrize(
    ("write", "targets"), [(write_random_boxes, "coco yolo voc csv"), (write_random_classes, "folders csv")]
)
def test_any_data_set_reads_back_the_same_through_every_format(tmp_path, seed, write, targets):
    rng = random.Random(seed)
    data = tmp_path / "data"
    write(data, rng)
    expected = contents(read(data, tmp_path / "cache"))
    for to in rng.sample(targets.split(), len(targets.split())):  # each is made from the one before
        assert lost(convert(data, to, tmp_path / to)) == []
        data = tmp_path / to
        dataset = read(data, tmp_path / "cache")
        assert contents(dataset) == expected
        assert [finding for finding in dataset.findings if finding.action != "warning"] == []


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """COCO data with a crowd, a difficult box, decimals, pre-labels, a negative and a label map."""
    folder = tmp_path_factory.mktemp("marked")
    items = [*samples(10), Sample("empty", 10, []), Sample("both", 11, [("cat", 0, 0, 9.5, 9), ("dog", 9, 9, 64, 48)])]
    write_images(folder, items)
    document = coco_document(items)
    document["annotations"][0]["iscrowd"] = 1
    document["annotations"][1]["ignore"] = 1
    document["images"][2]["prelabelled"] = "shardline"
    put(folder / "labels.json", json.dumps(document))
    put(folder / "map.pbtxt", "item {id: 2 name: 'dog'} item {id: 5 name: 'bird'} item {id: 9 name: 'cat'}")
    return folder


@pytest.mark.parametrize(
    ("to", "kinds"),
    [
        ("coco", []),
        ("csv", []),
        ("voc", ["crowd", "decimals"]),
        ("yolo", ["difficult", "crowd"]),
    ],
)
def test_it_says_what_the_target_cannot_hold_and_keeps_the_rest(marked, tmp_path, to, kinds):
    assert lost(convert(marked, to, tmp_path / "out")) == kinds
    dataset = read(tmp_path / "out")
    assert dataset.labels == {2: "dog", 5: "bird", 9: "cat"}
    assert sum(box.ignored for example in dataset.examples for box in example.boxes) == (0 if to == "yolo" else 2)
    assert [Path(example.name).stem for example in dataset.examples if example.unchecked] == ["img2"]
    if to in ("coco", "csv"):
        assert contents(dataset) == contents(read(marked))


@pytest.mark.parametrize(("to", "ignored"), [("coco", 1), ("csv", 1), ("voc", 1), ("yolo", 0)])
def test_a_region_to_ignore_never_becomes_an_object(tmp_path, to, ignored):
    first, *others = samples()
    items = [first._replace(boxes=[*first.boxes, ("DontCare", 48, 12, 64, 24)]), *others]
    write_images(tmp_path / "data", items)
    put(tmp_path / "data/labels.json", json.dumps(coco_document(items)))
    assert convert(tmp_path / "data", to, tmp_path / "out")["boxes"] == 12
    boxes = [box for example in read(tmp_path / "out").examples for box in example.boxes]
    assert (len(boxes), sum(box.ignored for box in boxes)) == (12 + ignored, ignored)


def test_boxes_become_class_folders_where_an_image_has_one_class(marked, tmp_path):
    text = shardline("convert", marked, "--to", "folders", "--out", tmp_path)
    assert "cannot hold 12 boxes" in text
    assert "2 images with no class or several" in text
    assert sorted(path.parent.name for path in tmp_path.rglob("*.jpg")) == ["cat"] * 5 + ["dog"] * 5


def test_a_class_that_is_a_path_stays_inside_the_output(tmp_path):
    items = [item._replace(boxes=[(("../../up", "dog")[item.seed % 2], 1, 1, 9, 9)]) for item in samples(4)]
    write_voc(tmp_path / "data", items)
    assert "class_name" in lost(convert(tmp_path / "data", "folders", tmp_path / "out"))
    assert {path.parent.name for path in (tmp_path / "out").glob("*/*/*.jpg")} == {"_._.._up", "dog"}


def test_images_are_upright_and_boxes_repaired(tmp_path):
    data = tmp_path / "data"
    write_voc(data, samples(6))
    stored = Image.new("RGB", (64, 48))
    stored.paste("white", (4, 6, 30, 40))
    put(data / "img0.jpg", encoded(stored, quality=95, exif=exif(6)))
    put(data / "img1.jpg", encoded(sample_image(1), "BMP"))
    put(data / "img2.xml", voc_xml(Sample("img2", 2, [("cat", 70, 40, 4, 6)] * 2)))
    convert(zipped(data, tmp_path / "data.zip"), "coco", tmp_path / "out")

    bboxes = {}
    for file in (tmp_path / "out").glob("*/*.json"):
        document = json.loads(file.read_text())
        for image in document["images"]:
            own = [entry["bbox"] for entry in document["annotations"] if entry["image_id"] == image["id"]]
            bboxes[image["file_name"]] = own
    turned = Image.open(next(tmp_path.glob("out/*/img0.jpg")))
    assert not turned.getexif()
    assert turned.convert("L").point(lambda value: 255 if value > 128 else 0).getbbox() == (8, 4, 42, 30)
    assert bboxes["img0.jpg"] == [[8, 4, 34, 26]]
    assert bboxes["img2.jpg"] == [[4, 6, 60, 34]]
    assert Image.open(next(tmp_path.glob("out/*/img1.png"))).tobytes() == sample_image(1).tobytes()


def test_several_data_are_written_as_one_and_none_is_written_into(tmp_path):
    write_voc(tmp_path / "first", samples(4))
    write_yolo(tmp_path / "second", [item._replace(seed=item.seed + 4) for item in samples(4)])
    with pytest.raises(InputError, match="never changed"):
        convert(tmp_path / "first", "coco", tmp_path / "second/out", tmp_path / "second")
    convert(tmp_path / "first", "coco", tmp_path / "out", tmp_path / "second")
    assert contents(read(tmp_path / "out")) == contents(read(tmp_path / "first", more=[str(tmp_path / "second")]))


def test_records_are_unpacked(tmp_path):
    records = write_records(tmp_path, samples(4))
    convert(records, "yolo", tmp_path / "out")
    assert contents(read(tmp_path / "out")) == contents(read(records))


def test_it_never_overwrites_or_writes_into_its_input(tmp_path):
    data = tmp_path / "data"
    write_voc(tmp_path / "photos", samples(4))
    put(data / "labels.json", json.dumps(coco_document(samples(4))))
    (data / "linked").symlink_to(tmp_path / "photos")
    (tmp_path / "alias").symlink_to(data)
    put(tmp_path / "used/notes.txt", "mine")
    before = sorted(tmp_path.rglob("*"))
    for given, folder, cause in [
        (data, "data", "never changed"),
        (data, "alias/new", "never changed"),
        (data, "photos/new", "never changed"),
        (data / "labels.json", "data/new", "never changed"),
        (data, "used", "never overwrites"),
        (data, "used/notes.txt", "never overwrites"),
    ]:
        with pytest.raises(InputError, match=cause):
            convert(given, "yolo", tmp_path / folder)
    assert sorted(tmp_path.rglob("*")) == before


def test_classes_are_not_written_as_boxes(tmp_path):
    write_random_classes(tmp_path / "data", random.Random(0))
    with pytest.raises(InputError, match="no boxes"):
        convert(tmp_path / "data", "coco", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_image_that_vanishes_midway_leaves_no_half_data_set(tmp_path):
    write_voc(tmp_path / "data", samples(6))
    dataset = read(tmp_path / "data")
    (tmp_path / "data/img5.jpg").unlink()
    with pytest.raises(InputError, match=r"img5\.jpg: the image changed or vanished"):
        converting.convert(dataset, str(tmp_path / "data"), "voc", str(tmp_path / "out"), converting.Progress())
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def for_others(tmp_path_factory):
    """The training boxes by file name, and a folder with the data in each format."""
    folder = tmp_path_factory.mktemp("others")
    items = [*samples(5), Sample("empty", 5, []), Sample("edges", 6, [("cão", 0, 0, 9, 9), ("dog", 9, 9, 64, 48)])]
    write_voc(folder / "data/train", items)
    write_voc(folder / "data/val", samples(2, 7))
    for to in ("coco", "yolo", "voc"):
        convert(folder / "data", to, folder / to)
    return {f"{item.stem}.jpg": item.boxes for item in items}, folder


def test_pycocotools_loads_and_scores_the_coco_output(for_others):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    expected, folder = for_others
    truth = COCO(folder / "coco/train/_annotations.coco.json")
    loaded = {image["file_name"]: [] for image in truth.imgs.values()}
    for entry in truth.anns.values():
        x, y, width, height = entry["bbox"]
        box = (truth.cats[entry["category_id"]]["name"], x, y, x + width, y + height)
        loaded[truth.imgs[entry["image_id"]]["file_name"]].append(box)
    assert loaded == expected

    scoring = COCOeval(truth, truth.loadRes([entry | {"score": 1} for entry in truth.anns.values()]), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


@pytest.mark.heavy
@pytest.mark.parametrize("to", ["yolo", "voc", "coco"])
def test_supervision_loads_the_same_boxes(for_others, to):
    from supervision import DetectionDataset

    expected, folder = for_others
    train = f"{folder}/{to}/train"
    if to == "yolo":
        dataset = DetectionDataset.from_yolo(f"{train}/images", f"{train}/labels", f"{folder}/yolo/data.yaml")
    elif to == "voc":
        dataset = DetectionDataset.from_pascal_voc(train, train)
    else:
        dataset = DetectionDataset.from_coco(train, f"{train}/_annotations.coco.json")
    loaded = {}
    for path, _, detections in dataset:
        boxes = zip(detections.class_id, detections.xyxy.astype(float).round(2).tolist(), strict=True)
        loaded[path.rpartition("/")[2]] = [(dataset.classes[class_id], *corners) for class_id, corners in boxes]
    assert loaded == expected
