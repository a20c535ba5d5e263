"""One name over several weeks, with real models. Each test goes on from the one before, so they run in order."""

import html
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from command import as_json, shardline
from networks import notes, run_stages, write_squares
from PIL import Image

from shardline.components.base.execution import execute
from shardline.models.card import read_card
from shardline.models.lineage import trained_on
from shardline.pipelines.result import read_result
from shardline.store.predictions import read_file
from shardline.store.root import Root
from shardline.store.runs import runs_in
from shardline.store.versions import Versions

WEEKLY = {"model.weights": "serving", "train.steps": 50, "train.batch_size": 16, "gate.min_count": 5}

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weeks")
    for split, count, seed in [("train", 40, 0), ("val", 20, 1)]:
        write_squares(folder / "colours" / split, "classification", count, seed=seed)
    return SimpleNamespace(data=folder / "colours", root=Root(str(folder / "root")), runs={})


def run(home, settings=None):
    request, _ = run_stages(home.data, home.root.location, WEEKLY | (settings or {}))
    return read_result(request)


def reused(result):
    return all(stage.reused for stage in result.stages.values())


def test_starting_from_the_serving_model_causes_no_second_training(home):
    first = run(home)
    again = run(home)
    assert (first.version, first.comparisons, first.metrics["eval"]["accuracy"]) == (1, [], 1)
    assert not first.cut_short
    assert reused(again)
    assert (again.version, again.serving_version) == (1, 1)
    home.runs["first"] = first.run_id


def test_a_new_class_that_was_not_learned_is_refused_even_without_eval_images(home, tmp_path):
    data = shutil.copytree(home.data, tmp_path / "colours")
    write_squares(data / "train", "classification", 20, names=("navy",), seed=2)  # it is drawn as blue is
    request, _ = run_stages(data, home.root.location, WEEKLY | {"train.steps": 2, "train.learning_rate": 1e-9})
    result = read_result(request)
    assert (result.blessed, result.serving_version) == (False, 1)
    assert result.refusals[0].startswith("the new class 'navy' was not learned")


def test_a_new_class_moves_no_id_and_images_that_an_ancestor_saw_are_left_out(home):
    for split, count, seed in [("train", 20, 2), ("val", 10, 3)]:
        write_squares(home.data / split, "classification", count, names=("green",), seed=seed)
    moved, *converted = sorted((home.data / "train/red").iterdir())[:3]
    shutil.move(moved, home.data / "val/red")
    for image in converted:
        Image.open(image).save(home.data / f"val/red/converted-{image.stem}.bmp")
        image.unlink()
    result = run(home)
    assert (result.version, read_card(result.model).spec.labels) == (2, {0: "blue", 1: "red", 2: "green"})
    assert len(trained_on(result.model)) == 60 > result.splits["train"]
    [comparison] = result.comparisons
    assert (comparison.version, comparison.images, comparison.left_out, comparison.overall.count) == (1, 30, 3, 20)
    page = Path(result.report).read_text()
    assert "Beside the serving version 1" in page
    assert "3 eval images left out" in page
    assert f"variables from {home.root.serving('colours', 1)}" in html.unescape(page)
    assert reused(run(home))
    # Version 1 had predicted on the first 20 eval images as a candidate, so the comparison cost only the new ones.
    served = Versions(home.root, "colours").retained[1].model
    kept = Path(home.root.cache("predictions")).glob(f"{served}-*/*")
    assert sorted(len(read_file(str(file))) for file in kept) == [10, 20]


def test_a_worse_model_is_refused_and_the_best_version_stops_a_slow_decline(home):
    poor = {"model.weights": "imagenet", "train.steps": 1, "train.learning_rate": 1e-9, "gate.min_score": 0}
    refused = run(home, poor)
    assert (refused.blessed, refused.version, refused.serving_version) == (False, None, 2)
    assert re.match(r"accuracy is 0\.\d+ against 1\.000 for the serving version 2", refused.refusals[0])
    assert any("class_tolerance" in reason for reason in refused.refusals)
    assert refused.advice[0].kind == "learned_little"
    home.runs["refused"] = refused.run_id

    forced = run(home, poor | {"gate.tolerance": 1, "gate.class_tolerance": 1})
    assert forced.version == 3
    assert forced.stages["trainer"].reused
    assert re.findall(r"class_tolerance\W+([\d.]+)", Path(forced.report).read_text()) == ["1"]
    assert read_card(forced.model).settings["gate"]["class_tolerance"] == 1
    as_poor = run(home, poor | {"train.patience": 1})
    verdicts = [(baseline.role, baseline.version, baseline.overall.passed) for baseline in as_poor.comparisons]
    assert verdicts == [("serving", 3, True), ("best", 2, False)]
    assert not as_poor.blessed
    versions = Versions(home.root, "colours")
    assert versions.retained[3].leaders == [versions.retained[2].model]


def test_a_run_that_a_time_limit_cut_short_says_so_first(home):
    limited = {
        "model.weights": "imagenet",
        "train.steps": 10**6,
        "train.max_minutes": 1e-4,
        "train.learning_rate": 1e-9,
    }
    result = run(home, limited)
    assert re.fullmatch(r"train\.max_minutes cut training short, to \d+ of 1,000,000 steps", result.cut_short)
    assert result.refusals[0].startswith(f"{result.cut_short}, and ")
    assert result.advice[0].kind == "cut_short"
    assert result.cut_short in Path(result.report).read_text().partition("Not published.")[0]
    for shown in (result, result.model_copy(update={"blessed": True, "refusals": []})):
        assert result.cut_short in repr(shown).splitlines()[0]


def test_an_unchanged_run_does_not_undo_a_rollback(home):
    back = as_json("rollback", "--root", home.root.location)
    assert (back["version"], back["restored"], back["withdrawn"]) == (4, 2, 3)
    assert as_json("rollback", "--root", home.root.location, "--name", "colours")["restored"] == 1
    result = run(home)
    assert reused(result)
    assert (result.blessed, result.version, result.serving_version) == (True, 4, 5)


def test_the_pusher_gates_again_if_serving_has_moved(home):
    """Version 5 knows no green, so a model that calls it red looks no worse, until version 2 is back."""
    data = shutil.copytree(home.data, home.data.parent / "careless/colours")
    for image in sorted((data / "train/green").iterdir()):
        shutil.move(image, data / "train/red")
    settings = WEEKLY | {"gate.max_shrink": 1, "gate.min_score": 0}
    request, done = run_stages(data, home.root.location, settings, until="evaluator")
    assert done["evaluator"].blessed
    shardline("rollback", "--root", home.root.location, "--to", "2")
    execute("pusher", request, done)
    result = read_result(request)
    assert (result.blessed, result.version, result.serving_version) == (False, None, 6)
    assert "the gate runs again" in notes(request, "pusher")
    assert any("recall of 'green' is 0.000" in reason for reason in result.refusals)
    page = Path(result.report).read_text()
    assert "Not published." in page
    assert "Beside the serving version 6" in page
    assert "version 5" not in page


def test_runs_lists_and_compares(home):
    listed = {run["run_id"]: run for run in as_json("runs", "--root", home.root.location)["runs"]}
    first = listed[home.runs["first"]]
    refused = listed[home.runs["refused"]]
    assert (first["version"], first["settings"]["train.steps"], first["metrics"]["eval"]["accuracy"]) == (1, 50, 1)
    assert (refused["blessed"], refused["state"]) == (False, "done")
    assert refused["fingerprint"] != first["fingerprint"]
    assert {run["version"] for run in listed.values() if run["serving"]} == {2, 4}
    table = shardline("runs", "--root", home.root.location).stdout
    assert re.search(rf"{first['run_id']} .* version 1 +accuracy 1\.000", table)
    compared = shardline("runs", first["run_id"], refused["run_id"][-9:], "--root", home.root.location).stdout
    assert re.search(r"train\.steps +50 +1\n", compared)
    second, change = re.search(r"\naccuracy +1\.000 +(0\.\d+) +(\S+) .* worse\n", compared).groups()
    assert float(change) == pytest.approx(float(second) - 1)
    assert "no such run" in shardline("runs", "x", "y", "--root", home.root.location, status=2).stderr
    assert "It has colours" in shardline("runs", "--name", "x", "--root", home.root.location, status=2).stderr


def test_retention_and_clean_leave_what_the_served_model_needs(home):
    kept = run(home, {"retention.runs": 2, "retention.versions": 2})
    assert len(runs_in(home.root)) == 2
    assert list(Versions(home.root, "colours").retained) == [5, 6]
    cleaned = as_json("clean", "--root", home.root.location, "--keep-runs", "0", "--keep-versions", "1")
    assert len(cleaned["runs"]) == 2
    assert cleaned["bytes"] > 40e6
    assert not list(Path(home.root.cache("features")).iterdir())
    result = run(home)
    assert reused(result)
    assert (result.version, result.report) == (6, kept.report)
