"""What earlier releases wrote still opens: a published detector, and a classifier that was stopped while training."""

import json
import re
import tarfile
from pathlib import Path
from statistics import mean

import numpy as np
import pytest
import yaml
from command import shardline
from networks import notes, run_stages

from shardline import load
from shardline.components.trainer import job
from shardline.core.storage.stored import FORMAT_VERSION
from shardline.models.runtime import tf
from shardline.pipelines.result import read_result
from shardline.store.cleaning import clean
from shardline.store.manifests import TrainerManifest, TrainingPoint
from shardline.store.names import KeptSplits
from shardline.store.root import Root
from shardline.store.versions import Versions
from shardline.tools.root.history import list_runs
from shardline.training import trainer
from shardline.training.step import TrainStep

LATER = range(2, FORMAT_VERSION + 1)
RETRAINED = {"model.weights": "serving", "train.steps": 1, "train.learning_rate": 1e-9}
STEPS = 300
INTERRUPTED = {"train.steps": STEPS, "train.optimizer": "sgd"}


def unpacked(version, folder):
    with tarfile.open(Path(__file__).parent / f"stored_roots/format-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module", params=[1, *(pytest.param(version, marks=pytest.mark.heavy) for version in LATER)])
def home(request, tmp_path_factory):
    return unpacked(request.param, tmp_path_factory.mktemp("stored"))


def run(home, data, settings=None, root="root", config="settings.yaml"):
    """The result of a run in the stored root, and the Trainer's notes."""
    stored = yaml.safe_load((home / config).read_text())
    stored["model"]["weights"] = str(home / stored["model"]["weights"])
    request, _ = run_stages(home / data, home / root, stored | (settings or {}))
    return read_result(request), notes(request)


def test_nothing_in_it_counts_as_damaged(home):
    assert shardline("verify", "--root", home / "root").returncode == 0


def test_its_runs_are_listed_and_all_of_it_is_needed(home):
    root = Root(str(home / "root"))
    listed = [(run.name, run.state, run.version, run.serving) for run in list_runs(root, None)]
    assert listed == [("squares", "done", 1, True), ("colours", "stopped", None, False)]
    assert clean(root, None, runs=1, versions=1).bytes == 0


def test_its_name_keeps_its_version_its_classes_and_its_split(home):
    root = Root(str(home / "root"))
    stored = KeptSplits.read(root.name("squares", "splits.json")).by_file
    _, done = run_stages(home / "squares", home / "root", {}, "example_gen")
    examples = done["example_gen"].load(root).examples
    assert {example.name: example.split for example in examples} == stored
    versions = Versions(root, "squares")
    assert (versions.serving, versions.labels) == (1, done["example_gen"].labels)


def assert_scores_as_it_did_and_can_be_retrained_from(home, root, config):
    stored = list_runs(Root(str(home / root)), "squares")[0].metrics["eval"]["AP50"]
    result, log = run(home, "squares", RETRAINED, root, config)
    assert re.search(r"(\d+) of \1 above it", log)
    [comparison] = result.comparisons
    assert stored > 0.3
    assert comparison.overall.published == pytest.approx(stored, abs=0.02)
    assert comparison.overall.candidate == pytest.approx(stored, abs=0.1)


def test_its_served_detector_scores_as_it_did_and_can_be_retrained_from(home):
    assert_scores_as_it_did_and_can_be_retrained_from(home, "root", "settings.yaml")


@pytest.mark.heavy
@pytest.mark.parametrize("version", LATER)
def test_its_tiled_dense_detector_does_too(version, tmp_path):
    assert_scores_as_it_did_and_can_be_retrained_from(unpacked(version, tmp_path), "tiled-root", "tiled.yaml")


@pytest.mark.heavy
@pytest.mark.parametrize("version", range(5, FORMAT_VERSION + 1))
@pytest.mark.parametrize(("name", "metric"), [("outlines", "mask_AP50"), ("tags", "mAP")])
def test_its_segmenter_and_its_multilabel_classifier_do_too(version, name, metric, tmp_path):
    home = unpacked(version, tmp_path)
    stored = list_runs(Root(str(home / "tasks-root")), name)[0].metrics["eval"][metric]
    result, log = run(home, name, RETRAINED | {"gate.min_score": 0}, "tasks-root")
    assert re.search(r"(\d+) of \1 above it", log)
    assert (result.metric, stored > 0.3) == (metric, True)
    assert result.comparisons[0].overall.published == pytest.approx(stored, abs=0.02)
    assert (
        load(home / "tasks-root/serving" / name / "1").predict(np.zeros((64, 64, 3), np.uint8)).unfamiliar is not None
    )


def read_variables(prefix):
    """The values in a TensorFlow checkpoint, by names such as `network/top/3`."""
    reader = tf.train.load_checkpoint(str(prefix))
    suffix = "/.ATTRIBUTES/VARIABLE_VALUE"
    keys = [key for key in reader.get_variable_to_shape_map() if key.endswith(suffix)]
    return {key.removesuffix(suffix): reader.get_tensor(key) for key in keys}


class WatchedTraining:
    """The number of steps that were taken, and every variable's value before the first of them."""

    def __init__(self):
        self.steps = 0
        self.first_values = {}

    def remember_values(self, network, optimizer):
        groups = {f"network/{part}": variables for part, variables in network.variables.items()}
        groups["random"] = network.random_state
        groups["optimizer"] = optimizer.weights
        for group, variables in groups.items():
            for index, variable in enumerate(variables):
                self.first_values[f"{group}/{index}"] = variable.numpy()


@pytest.fixture
def training(monkeypatch):
    """Watches the real training step, and changes nothing."""
    watched = WatchedTraining()
    run_steps = TrainStep.run

    def run_and_watch(step, *arguments):
        if not watched.steps:
            watched.remember_values(step._network, step.optimizer)
        outcome = run_steps(step, *arguments)
        watched.steps += outcome[0]
        return outcome

    monkeypatch.setattr(TrainStep, "run", run_and_watch)
    return watched


def test_its_interrupted_training_resumes(home, training, monkeypatch):
    """The accuracy says nothing here, with made-up backbone weights and five eval images, so the gate is opened."""
    [folder] = [path for path in home.glob("root/trainer/*/") if not (path / "manifest.json").exists()]
    [state_file] = folder.glob("checkpoints/step-*.json")
    stored = json.loads(state_file.read_text())
    stored_values = read_variables(state_file.with_suffix(""))
    # Keys may change between releases, so the run is led to the checkpoint, which has to open whole.
    monkeypatch.setattr(job, "trainer_key", lambda *_: folder.name)
    monkeypatch.setattr(trainer, "plan_key", lambda *_: stored["plan"])

    result, log = run(home, "colours", INTERRUPTED | {"gate.min_score": 0})

    assert f"resuming from the checkpoint of step {stored['step']}" in log
    assert result.version == 1
    left_out = {}
    if not stored.get("has_backbone", True):
        left_out = {name: value for name, value in training.first_values.items() if "/backbone/" in name}
    np.testing.assert_equal(training.first_values, left_out | stored_values)
    assert training.steps == STEPS - stored["step"]

    model = TrainerManifest.read(str(folder / "manifest.json"))
    kept = model.history[: len(stored["history"])]
    added = model.history[len(stored["history"]) :]
    assert kept == [TrainingPoint(**point) for point in stored["history"]]
    assert stored["step"] < added[0].step < added[-1].step == STEPS
    # The made-up weights give nearly identical features, on which SGD bounces until its rate has decayed.
    losses = [point.loss for point in added]
    assert mean(losses[-10:]) < mean(losses[:-10]) / 1.5

    scores = {point.step: point.score for point in added if point.score is not None}
    assert scores[model.best_step] == max(scores.values())
    best = read_variables(folder / f"checkpoints/step-{model.best_step}")
    published = read_variables(Path(result.model, "variables/variables"))
    assert published.pop("calibration/temperature") > 0
    assert published.pop("calibration/groups").ndim == 2
    np.testing.assert_equal(published, left_out | {name: best[name] for name in best if name.startswith("network/")})
