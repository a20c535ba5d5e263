"""`shardline audit` with a real backbone, and its page in Chromium."""

import json
import re
import shutil

import pytest
from browser import chromium, open_page
from data_cli import shardline
from networks import run_stages, write_squares

from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.core.settings.schema import Settings
from shardline.dataset.reading import read_dataset
from shardline.store.root import Root
from shardline.tools.data.audit.fold_records import write_folds
from shardline.tools.data.audit.passed_over import passed_over

ODD_NAME = "<img src=x onerror=alert(1)>"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def spoil_squares(data, count):
    """Remove one image's only box, and change the class of another. Returns what an audit should say of them."""
    write_squares(data, count=count)
    removed, changed = [file for file in sorted(data.glob("*.xml")) if ">red<" in file.read_text()][:2]
    removed.write_text(re.sub("<object>.*</object>", "", removed.read_text(), flags=re.DOTALL))
    changed.write_text(changed.read_text().replace(">red<", ">blue<"))
    return {(f"{removed.stem}.jpg", "missing_box", None, "red"), (f"{changed.stem}.jpg", "wrong_class", "blue", "red")}


def facts(suspects):
    return {(suspect["file"], suspect["kind"], suspect["label"], suspect["suggested"]) for suspect in suspects}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--report", "audit.csv"], "ends in .html"),
        (["--set", "model.name=resnet81"], "Did you mean resnet18"),
        (["nowhere"], "nowhere: there is no such folder"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, arguments, message):
    with pytest.raises(ShardlineError, match=message):
        shardline("audit", tmp_path, *arguments, "--root", tmp_path / "root")


@pytest.mark.parametrize(("zipped", "tiles"), [(False, "off"), (True, 72)])
def test_images_that_prelabelling_passed_over_are_judged_and_not_learned_from(tmp_path, zipped, tiles):
    data = write_squares(tmp_path / "data", count=12)
    guessed, missed = sorted(write_squares(data / "new", count=2, seed=1).glob("*.xml"))
    guessed.write_text(guessed.read_text().replace("<annotation", '<annotation prelabelled="shardline"'))
    missed.unlink()
    (data / "new/cut.jpg").write_bytes(b"\xff\xd8")
    min(write_squares(data / "untouched", count=1, seed=2).glob("*.xml")).unlink()
    location = shutil.make_archive(data, "zip", data) if zipped else str(data)

    dataset = read_dataset(location, DataSettings(), progress=Progress())
    [image] = passed_over(dataset, str(tmp_path / "checks"), Progress())
    assert image.name == f"new/{missed.stem}.jpg"
    settings = Settings(model={"image_size": 64, "tiles": tiles})
    folds, without = (
        write_folds(dataset, images, settings, Root(str(tmp_path / "root")), str(tmp_path / name), Progress())
        for name, images in [("with", [image]), ("without", [])]
    )
    assert folds[-1].tiles[-1].original.name == image.name
    for fold, other in zip(folds, without, strict=True):
        assert fold.records.splits["eval"].images == len(fold.tiles)
        assert fold.records.splits["train"].images == other.records.splits["train"].images


@pytest.mark.heavy
def test_it_names_a_misfiled_image_changes_nothing_and_caches_features_that_a_run_reads(tmp_path):
    data = write_squares(tmp_path / "data", "classification")
    misfiled = min((data / "red").iterdir())
    misfiled.rename(data / "blue" / misfiled.name)
    before = contents(data)
    root = tmp_path / "root"
    text = shardline("audit", data, "--root", root, "--set", "model.image_size=64")
    first_row = text.split("File\n")[1].splitlines()[0]
    assert re.fullmatch(rf"[\d.]+ +wrong class +labelled blue, looks like red +blue/{misfiled.name}", first_row)
    assert "wrong class: change the class" in text
    assert contents(data) == before
    assert {entry.name for entry in root.iterdir()} == {"cache", "shardline-root.json"}

    features = root / "cache/features"
    assert len(contents(features)) == 40
    no_views = {f"augment.{name}": 0 for name in ("flip", "zoom", "shift", "rotation", "contrast")}
    _, done = run_stages(data, root, no_views | {"train.steps": 8, "train.batch_size": 8}, until="trainer")
    assert len(contents(features)) == 40 + done["transform"].splits["eval"].images  # those keep their exact pixels


@pytest.mark.heavy
def test_it_finds_spoiled_boxes_in_tiles_and_its_page_filters_and_zooms(tmp_path):
    data = tmp_path / "data"
    spoiled = spoil_squares(data, count=45)
    report = tmp_path / "audit.html"
    settings = ["model.tiles=72", "model.image_size=64", "train.steps=150", f"data.classes.blue={ODD_NAME}"]
    options = [f"--set={setting}" for setting in settings]
    output = shardline("audit", data, "--root", tmp_path / "root", "--report", report, "--json", *options)
    suspects = json.loads(output)["suspects"]
    assert facts(suspects[:2]) == {(file, kind, label and ODD_NAME, other) for file, kind, label, other in spoiled}
    scores = [suspect["score"] for suspect in suspects]
    assert scores == sorted(scores, reverse=True)

    with chromium() as browser, open_page(browser, report) as page:
        assert page.locator("#gallery figure").count() == len(suspects)
        page.select_option("#kind-filter", "wrong class")
        page.select_option("#class-filter", ODD_NAME)
        captions = page.locator("#gallery figcaption").all_inner_texts()
        wrong_classes = [suspect["file"] for suspect in suspects if suspect["kind"] == "wrong_class"]
        assert [caption.splitlines()[-1] for caption in captions] == wrong_classes
        assert f"labelled {ODD_NAME}, looks like red" in captions[0]
        page.click("#gallery button")
        box = page.locator("#zoom-view b.wrong")
        width = box.bounding_box()["width"]
        page.click("#zoom-in")
        assert box.bounding_box()["width"] == pytest.approx(1.5 * width, rel=0.02)
