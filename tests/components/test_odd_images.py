"""Images that the checks accept go through every stage, and the model is served the pixels that it trained on."""

import io

import numpy as np
import pytest
from labelled_data import encoded, exif, put, sample_image
from networks import run_stages
from odd_images import deep_png, forgivable_faults, heic
from PIL import Image

import shardline
from shardline.core.data.tfrecord import parse_example, read_records
from shardline.models.card import read_card

SETTINGS = {"model.name": "resnet18", "model.image_size": 32, "train.steps": 2, "gate.min_score": 0}


def flat(value, channels=1):
    return deep_png(np.full((48, 64, channels), value))


def odd_files(seed):
    photo = sample_image(seed)
    turned = sample_image(seed + 1).transpose(Image.Transpose.ROTATE_90)
    return forgivable_faults(photo) | {
        "IMG_1.HEIC": heic(turned, bits=10, exif=exif(6).tobytes()),
        "turned.avif": encoded(turned, "AVIF", exif=exif(6).tobytes(), speed=10),
    }


def first_pixels(request, records, split):
    """The first value in each record's image, by the file's name."""
    values = {}
    for shard in records.shards(request.root, split):
        with open(shard, "rb") as file:
            for features in map(parse_example, read_records(file)):
                image = Image.open(io.BytesIO(features["image/encoded"][0]))
                values[features["image/filename"][0].decode().rpartition("/")[2]] = image.getpixel((0, 0))[0]
    return values


def test_a_data_set_has_one_white_level_and_a_wider_range_spoils_its_cached_images(tmp_path):
    for split, offset in (("train", 0), ("val", 1)):
        put(tmp_path / f"data/{split}/dark/grey.png", flat(900 + offset))
        put(tmp_path / f"data/{split}/dark/colour.png", flat(900 + offset, channels=3))
        put(tmp_path / f"data/{split}/light/plain.png", encoded(Image.new("L", (64, 48), 200 + offset), "PNG"))
    request, done = run_stages(tmp_path / "data", tmp_path / "root", SETTINGS, until="transform")
    assert done["transform"].white_level == 1023
    assert first_pixels(request, done["transform"], "train") == {"grey.png": 224, "colour.png": 224, "plain.png": 200}

    put(tmp_path / "data/train/light/bright.png", flat(4095))
    request, done = run_stages(tmp_path / "data", tmp_path / "root", SETTINGS, until="transform")
    expected = {"grey.png": 56, "colour.png": 56, "plain.png": 200, "bright.png": 255}
    assert first_pixels(request, done["transform"], "train") == expected
    assert first_pixels(request, done["transform"], "eval")["grey.png"] == 56
    assert "mixed_bit_depth" not in {finding.kind for finding in done["example_gen"].summary.findings}

    put(tmp_path / "data/train/light/brightest.png", flat(60_000))
    _, done = run_stages(tmp_path / "data", tmp_path / "root", SETTINGS, until="example_gen")
    warned = [finding.file for finding in done["example_gen"].summary.findings if finding.kind == "mixed_bit_depth"]
    assert warned == ["train/light/brightest.png"]


@pytest.mark.heavy
def test_odd_files_are_trained_on_scored_and_predicted(tmp_path):
    for split, seed in (("train", 0), ("val", 10)):
        for name, content in odd_files(seed).items():
            put(tmp_path / f"data/{split}/photo/{name}", content)
        put(tmp_path / f"data/{split}/sensor/dark.png", flat(900 + seed))
        put(tmp_path / f"data/{split}/sensor/bright.png", flat(4000 + seed))
    request, done = run_stages(tmp_path / "data", tmp_path / "root", SETTINGS)
    summary = done["example_gen"].summary
    assert summary.splits == {"train": 7, "eval": 7}
    assert [finding for finding in summary.findings if finding.action == "skipped"] == []

    model = shardline.load(done["pusher"].path(request.root))
    assert read_card(model.path).spec.white_level == 4095
    files = sorted(tmp_path.glob("data/val/*/*"))
    results = model.predict(files)
    assert {(found.width, found.height) for found in results} == {(64, 48)}
    right = [found.label == file.parent.name for file, found in zip(files, results, strict=True)]
    assert np.mean(right) == pytest.approx(done["evaluator"].metrics["eval"]["accuracy"])
    assert model.predict(flat(900)).score == pytest.approx(model.predict(Image.new("L", (64, 48), 56)).score)
