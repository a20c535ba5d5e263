"""What holds for every format that tools export."""

import json
import random

import pytest
from exported_data import CLASS_EXPORTERS, EXPORTERS, as_frames, class_of, classes_by_image
from labelled_data import Sample, boxes_of, found, pixel_boxes, put, read, samples, sides, write_images, write_voc

from shardline.core.errors import InputError


def random_samples(seed):
    rng = random.Random(seed)
    items = [Sample("nothing", 99, [])]
    for position in range(6):
        size = (rng.randint(40, 90), rng.randint(40, 90))
        boxes = []
        for label in rng.sample(["cat", "hot dog", "cão, <&>", "猫"], rng.randint(1, 3)):
            xmin, xmax = sorted(rng.sample(range(size[0] + 1), 2))
            ymin, ymax = sorted(rng.sample(range(size[1] + 1), 2))
            boxes.append((label, xmin, ymin, xmax, ymax))
        items.append(Sample(f"img.{position}", position, boxes, size))
    return items


def as_saved(export, items):
    return as_frames(items) if export == "cvat tracks" else items


@pytest.mark.parametrize("export", EXPORTERS)
def test_boxes_are_read_as_they_were_drawn(tmp_path, export):
    items = random_samples(export)
    EXPORTERS[export](tmp_path, items)
    dataset = read(tmp_path)
    assert dataset.format == export.split()[0]
    assert pixel_boxes(dataset) == boxes_of(as_saved(export, items))
    assert [finding for finding in dataset.findings if finding.file or finding.kind == "several_formats"] == []


@pytest.mark.parametrize("export", CLASS_EXPORTERS)
def test_classes_are_read_as_they_were_chosen(tmp_path, export):
    items = random_samples(export)[1:]
    CLASS_EXPORTERS[export](tmp_path, items)
    dataset = read(tmp_path)
    assert (dataset.format, dataset.task) == (export.split()[0], "classification")
    assert classes_by_image(dataset) == {item.stem: class_of(item) for item in items}
    assert [finding for finding in dataset.findings if finding.file or finding.kind == "several_formats"] == []


@pytest.mark.parametrize("export", EXPORTERS)
def test_split_folders_are_followed_and_namesakes_kept_apart(tmp_path, export):
    train = samples(4)
    held_out = [item._replace(seed=item.seed + 10, boxes=[("dog", 40, 30, 60, 40)]) for item in samples(2)]
    EXPORTERS[export](tmp_path / "train", train)
    EXPORTERS[export](tmp_path / "valid", held_out)
    dataset = read(tmp_path)
    assert [example.split for example in dataset.examples] == ["train"] * 4 + ["eval"] * 2
    assert [round(64 * example.boxes[0].xmin) for example in dataset.examples] == [4, 5, 6, 7, 40, 40]


@pytest.mark.parametrize("export", EXPORTERS)
def test_a_missing_image_and_an_unlabelled_one_are_each_reported(tmp_path, export):
    items = random_samples(export)
    EXPORTERS[export](tmp_path, items)
    gone = next(tmp_path.rglob(f"{as_saved(export, items)[3].stem}.jpg"))
    gone.rename(gone.with_name("other.jpg"))
    dataset = read(tmp_path, max_skipped=0.2)
    assert len(sides(dataset)) == 6
    assert len(found(dataset, "missing_image")) == len(found(dataset, "unlabelled")) == 1


@pytest.mark.parametrize("export", ["labelme", "cvat", "labelstudio", "createml by image", "huggingface"])
def test_class_folders_are_used_on_request_when_the_files_hold_only_boxes(tmp_path, export):
    EXPORTERS[export](tmp_path / "indoor", samples(3))
    EXPORTERS[export](tmp_path / "outdoor", samples(3, 3))
    assert read(tmp_path).task == "detection"
    assert list(read(tmp_path, task="classification").labels.values()) == ["indoor", "outdoor"]


@pytest.mark.parametrize("export", ["cvat", "labelstudio", "createml", "vertex jsonl", "huggingface"])
def test_a_file_that_is_cut_off_is_refused(tmp_path, export):
    EXPORTERS[export](tmp_path, samples(4))
    [labels] = [path for path in tmp_path.iterdir() if path.is_file() and path.suffix != ".jpg"]
    put(labels, labels.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{labels.name}: the (XML|JSON) is cut off or damaged"):
        read(tmp_path)


@pytest.mark.parametrize("export", ["labelme", "createml by image"])
def test_a_damaged_file_of_one_image_costs_only_that_image(tmp_path, export):
    EXPORTERS[export](tmp_path, samples())
    put(tmp_path / "img3.json", "")
    put(tmp_path / "img4.jpg.json", json.dumps({"title": "img4.jpg", "imageViews": "3"}))
    dataset = read(tmp_path)
    assert len(dataset.examples) == 11
    assert found(dataset, "unreadable_annotation") == ["img3.json"]
    assert found(dataset, "unlabelled") == []


def test_unrelated_files_are_not_taken_for_labels(tmp_path):
    write_voc(tmp_path, samples(4))
    write_images(tmp_path, samples(2, 4))
    put(tmp_path / "metadata.jsonl", '{"file_name": "img4.jpg", "text": "A cat"}\n')
    put(tmp_path / "metadata.csv", "file_name,text\nimg4.jpg,A cat\nimg5.jpg,A cat\n")
    put(tmp_path / "model.json", '{"shapes": [[1, 3]], "image": "ubuntu", "annotations": []}')
    put(tmp_path / "places.json", '[{"image": "img4.jpg", "coordinates": {"x": 1, "y": 2}}]')
    put(tmp_path / "feed.xml", "<annotations><note/></annotations>")
    put(tmp_path / "calib/img4.txt", "P0: " + "1.0 " * 14)
    put(tmp_path / "counts.csv", "class,count\ncat,2\ndog,2\n")
    dataset = read(tmp_path)
    assert (dataset.format, len(dataset.examples), found(dataset, "several_formats")) == ("voc", 4, [])
