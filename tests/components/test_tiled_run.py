import io
import json
import random
import shutil
from pathlib import Path

import pytest
from data_cli import shardline
from labelled_data import records_in
from networks import COLOURS, notes, run_stages
from PIL import Image, ImageDraw

from shardline import load
from shardline.core.data.dataset import read_examples
from shardline.core.progress import Progress
from shardline.dataset.formats.voc import labelimg_xml
from shardline.models.card import read_card
from shardline.models.lineage import read_hashes, trained_on
from shardline.tools.model.export import export_model, samples_from_data

AUTO = {"model": {}}


def write_scattered(folder, sizes, side, spacing, seed=0):
    """An image of each height and width, with a square somewhere in each cell of a grid."""
    rng = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number, (height, width) in enumerate(sizes):
        image = Image.new("RGB", (width, height), tuple(rng.randint(120, 160) for _ in range(3)))
        boxes = []
        for row in range(height // spacing):
            for column in range(width // spacing):
                name = rng.choice(["blue", "red"])
                top = row * spacing + rng.randrange(spacing - side - 4)
                left = column * spacing + rng.randrange(spacing - side - 4)
                ImageDraw.Draw(image).rectangle((left, top, left + side - 1, top + side - 1), COLOURS[name])
                boxes.append((name, (top / height, left / width, (top + side) / height, (left + side) / width)))
        file = folder / f"{seed}-{number}.jpg"
        image.save(file, quality=95)
        file.with_suffix(".xml").write_bytes(labelimg_xml(file.name, (height, width), boxes))


@pytest.fixture
def large(tmp_path):
    write_scattered(tmp_path / "data/train", [(900, 1200), (1200, 900), (300, 300)], side=16, spacing=300)
    write_scattered(tmp_path / "data/val", [(900, 1200)], side=16, spacing=300, seed=1)
    return tmp_path / "data"


def test_auto_writes_tiles_whose_boxes_lie_on_the_objects_and_says_why(large, tmp_path):
    request, done = run_stages(large, tmp_path / "root", AUTO, until="transform")
    records = done["transform"]
    assert "tiles of 448 px" in notes(request, "transform")
    assert "at 544 px, the small boxes would be 7 px across" in notes(request, "transform")
    assert "A run will use tiles of 448 px" in shardline("check", large)
    assert json.loads(shardline("check", large, "--json"))["tiling"] == records.tiling.model_dump()
    assert records.findings == []

    written = records_in(map(Path, records.shards(request.root, "eval")))
    listed = list(read_examples(records.path(request.root, "examples.jsonl")))
    assert [record["image/filename"][0].decode() for record in written] == [tile.name for tile in listed]
    assert len(listed) == records.splits["eval"].images == 9
    assert sum(len(tile.scored_class_ids) for tile in listed) >= 12
    for record, tile in zip(written, listed, strict=True):
        image = Image.open(io.BytesIO(record["image/encoded"][0]))
        for box in (box for box in tile.boxes if not box.ignored):
            centre = ((box.xmin + box.xmax) / 2 * image.width, (box.ymin + box.ymax) / 2 * image.height)
            assert image.getpixel(centre) == pytest.approx(COLOURS[records.labels[box.label]], abs=30)
    originals = done["example_gen"].load(request.root).split("train")
    assert read_hashes(records.path(request.root, "train.md5")) == {example.md5: example.look for example in originals}

    shutil.rmtree(records.path(request.root))
    _, again = run_stages(large, tmp_path / "root", AUTO, until="transform")
    assert (again["transform"].files, again["transform"].resized) == (records.files, 0)


def test_the_choice_stays_with_the_name_and_off_does_not_decide_for_auto(large, tmp_path):
    def transform(settings):
        return run_stages(large, tmp_path / "root", settings, until="transform")[1]["transform"]

    whole = transform({"model": {"tiles": "off"}})
    assert whole.tiling is None
    assert "model.tiles" in whole.findings[0].message
    tiled = transform(AUTO)
    write_scattered(large / "train", [(900, 900)] * 12, side=120, spacing=300, seed=2)
    assert "tiling" not in json.loads(shardline("check", large, "--json"))
    assert transform(AUTO).tiling == tiled.tiling is not None


def test_a_stored_choice_without_a_tiling_keeps_images_whole(large, tmp_path):
    request, _ = run_stages(large, tmp_path / "root", AUTO, until="example_gen")
    stored = Path(request.root.name(request.name, "image-size-fast.json"))
    stored.write_text('{"format_version": 1, "image_size": [320, 320]}')
    _, automatic = run_stages(large, tmp_path / "root", AUTO, until="transform")
    _, off = run_stages(large, tmp_path / "root", {"model": {"tiles": "off"}}, until="transform")
    assert (automatic["transform"].image_size, automatic["transform"].tiling) == ((320, 320), None)
    assert off["transform"].key == automatic["transform"].key


def test_a_model_trained_on_tiles_finds_objects_in_whole_images_in_both_runtimes(tmp_path):
    data = tmp_path / "data"
    write_scattered(data / "train", [(210, 280)] * 5, side=30, spacing=70)
    write_scattered(data / "val", [(210, 280), (350, 140), (70, 80)], side=30, spacing=70, seed=1)
    settings = {"model": {"tiles": 96, "image_size": 64}, "train.steps": 120}
    request, done = run_stages(data, tmp_path / "root", settings, until="evaluator")
    assert done["evaluator"].metrics["eval"]["AP50"] > 0.9

    model = done["evaluator"].path(request.root, "Format-Serving")
    card = read_card(model)
    assert card.spec.tiling.side == 96
    assert len(trained_on(model)) == 5
    samples = samples_from_data(str(data), model, card, Progress())
    assert {Image.open(io.BytesIO(tile)).size for tile in samples.calibration} == {(64, 64)}
    result = export_model(model, "tflite", None, str(tmp_path / "model.tflite"), str(data), Progress())
    assert result.exported.score == pytest.approx(result.saved_model.score, abs=0.02)
    assert json.loads((tmp_path / "model.tflite.json").read_text())["spec"]["tiling"]["side"] == 96
    image = next((data / "val").glob("*.jpg"))
    saved, exported = (load(own).predict(image).instances.appearance for own in (model, tmp_path / "model.tflite"))
    assert exported.novelty == pytest.approx(saved.novelty, abs=0.005)
