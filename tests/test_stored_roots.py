"""What earlier releases wrote still opens: a published detector, and a classifier that was stopped while training."""

import re
import tarfile
from pathlib import Path

import pytest
import yaml
from networks import notes, run_stages

from shardline.core.storage.stored import FORMAT_VERSION
from shardline.pipelines.result import read_result
from shardline.store.cleaning import clean
from shardline.store.root import Root
from shardline.tools.root.history import list_runs


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def home(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).parent / f"stored_roots/format-{request.param}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def run(home, data, settings=None):
    stored = yaml.safe_load((home / "settings.yaml").read_text())
    stored["model"]["weights"] = str(home / stored["model"]["weights"])
    request, _ = run_stages(home / data, home / "root", stored | (settings or {}))
    return read_result(request), notes(request)


def test_its_runs_are_listed_and_all_of_it_is_needed(home):
    root = Root(str(home / "root"))
    listed = [(run.name, run.state, run.version, run.serving) for run in list_runs(root, None)]
    assert listed == [("squares", "done", 1, True), ("colours", "stopped", None, False)]
    assert clean(root, None, runs=1, versions=1).bytes == 0


def test_an_unchanged_run_reuses_its_work_in_the_new_place(home):
    result, _ = run(home, "squares")
    assert [name for name, stage in result.stages.items() if not stage.reused] == ["example_gen"]
    assert (result.version, result.serving_version) == (1, 1)


def test_its_served_detector_scores_as_it_did_and_can_be_retrained_from(home):
    stored = list_runs(Root(str(home / "root")), "squares")[0].metrics["eval"]["AP50"]
    result, log = run(home, "squares", {"model.weights": "serving", "train.steps": 1, "train.learning_rate": 1e-9})
    assert re.search(r"(\d+) of \1 above it", log)
    [comparison] = result.comparisons
    assert stored > 0.3
    assert comparison.overall.published == pytest.approx(stored, abs=0.02)
    assert comparison.overall.candidate == pytest.approx(stored, abs=0.1)


def test_its_interrupted_training_resumes(home):
    result, log = run(home, "colours", {"train.steps": 300, "train.optimizer": "sgd"})
    assert "resuming from the checkpoint" in log and result.stages["transform"].reused
    assert (result.version, result.metrics["eval"]["accuracy"]) == (1, 1)
