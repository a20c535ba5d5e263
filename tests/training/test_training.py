from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from networks import notes, run_stages, write_squares

from shardline.core.errors import ShardlineError
from shardline.models.runtime import tf
from shardline.tasks import TASKS
from shardline.training.inputs import frozen_pass
from shardline.training.inputs.frozen_pass import FrozenPass


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_squares(tmp_path_factory.mktemp("squares"))


def train(data, root, **settings):
    request, done = run_stages(data, root, {f"train.{key}": value for key, value in settings.items()}, until="trainer")
    return done["trainer"], request


def losses(model):
    return [point.loss for point in model.history]


def give_ap(monkeypatch, values):
    """Set each evaluation's AP. Which of several like scores is highest differs between processors."""
    task = TASKS["detection"]
    score = task.score
    remaining = iter(values)

    def with_given_ap(*arguments):
        scores = score(*arguments)
        return replace(scores, overall=scores.overall | {"AP": next(remaining)})

    monkeypatch.setattr(task, "score", with_given_ap)


@pytest.mark.heavy
def test_the_same_seed_gives_the_same_records_and_losses_in_both_phases(data, tmp_path):
    first, again, other = (
        train(data, tmp_path / name, steps=20, backbone="fine-tune", seed=seed)[0]
        for name, seed in [("first", 1), ("again", 1), ("other", 2)]
    )
    shards = [[f.read_bytes() for f in sorted((tmp_path / n).rglob("*.tfrecord"))] for n in ("first", "again")]
    assert shards[0] == shards[1] != []
    assert {point.phase for point in first.history} == {"heads", "fine-tuning"}
    assert losses(first) == pytest.approx(losses(again), rel=1e-5)
    assert losses(first)[:3] != pytest.approx(losses(other)[:3], rel=1e-3)


def test_a_new_learning_rate_reuses_the_features_and_a_huge_one_is_explained(data, tmp_path):
    model, request = train(data, tmp_path, steps=12)
    assert "heads: 12 steps of 8 images, or 3 epochs" in notes(request)
    assert notes(request).index("expecting training to take about") < notes(request).index("step    12")
    files = {file: file.stat().st_ino for file in tmp_path.rglob("*.features")}
    with pytest.raises(ShardlineError, match=r"NaN at step \d+.*Lower train\.learning_rate"):
        train(data, tmp_path, steps=12, learning_rate=1e30)
    assert len(files) >= 40 and files == {file: file.stat().st_ino for file in tmp_path.rglob("*.features")}
    assert len(list(tmp_path.glob("trainer/*/manifest.json"))) == 1

    [events] = Path(model.path(request.root, "tensorboard")).iterdir()
    tags = {value.tag for event in tf.compat.v1.train.summary_iterator(str(events)) for value in event.summary.value}
    assert tags == {"loss", "images_per_second", "input_wait", "eval/AP50", "eval/AP"}


def test_it_stops_early_with_no_room_for_any_cache(data, tmp_path, monkeypatch):
    give_ap(monkeypatch, [0.5, 0.4, 0.4, 0.4])
    model, request = train(
        data, tmp_path, steps=200, learning_rate=1e-12, patience=1, memory_budget_mb=0, disk_budget_mb=0
    )
    assert model.best_step < model.history[-1].step < 200
    assert "stopping early" in notes(request) and "recomputing" in notes(request)
    assert not list(tmp_path.rglob("*.features"))


def test_it_keeps_and_exports_the_best_checkpoint(data, tmp_path, monkeypatch):
    give_ap(monkeypatch, [0.2, 0.9, 0.5])
    model, request = train(data, tmp_path, steps=150, batch_size=2)

    scored_steps = [point.step for point in model.history if point.score is not None]
    assert model.best_step == scored_steps[1] < scored_steps[2] == 150
    checkpoints = Path(model.path(request.root, "checkpoints"))
    assert {file.name.partition(".")[0] for file in checkpoints.iterdir()} == {f"step-{model.best_step}"}
    best = tf.train.load_checkpoint(str(checkpoints / f"step-{model.best_step}"))
    exported = tf.train.load_checkpoint(model.path(request.root, "Format-Serving/variables/variables"))
    names = [name for name in exported.get_variable_to_shape_map() if name.startswith("network/top/")]
    assert names
    for name in names:
        np.testing.assert_array_equal(exported.get_tensor(name), best.get_tensor(name))


@pytest.mark.parametrize(
    ("settings", "has_backbone"),
    [
        ({}, False),
        pytest.param({"train.backbone": "fine-tune"}, True, marks=pytest.mark.heavy),
        pytest.param({"train.backbone": "frozen", "model.weights": "none"}, True, marks=pytest.mark.heavy),
    ],
)
def test_a_checkpoint_holds_the_backbone_unless_the_initial_weights_do(settings, has_backbone, tmp_path):
    data = write_squares(tmp_path / "data", "classification")
    request, done = run_stages(data, tmp_path / "root", settings | {"train.steps": 3}, until="trainer")
    model = done["trainer"]
    names = [
        name for name, _ in tf.train.list_variables(model.path(request.root, f"checkpoints/step-{model.best_step}"))
    ]
    assert any(name.startswith("network/top/") for name in names)
    assert any(name.startswith("network/backbone/") for name in names) == has_backbone


@pytest.mark.parametrize("name", ["dense-resnet18", pytest.param("two-stage-resnet18", marks=pytest.mark.heavy)])
def test_without_a_cache_openvino_gives_the_steps_what_tensorflow_would(name, data, tmp_path, monkeypatch):
    settings = {"model.name": name, "train.steps": 3, "train.precision": "float32", "train.learning_rate": 1e-6}
    _, in_tensorflow = run_stages(data, tmp_path / "tensorflow", settings, until="trainer")

    batches = []
    compute = FrozenPass.__call__

    def count_and_compute(self, images):
        batches.append(len(images))
        return compute(self, images)

    monkeypatch.setattr(frozen_pass, "LEAST_GIGAFLOPS", 0)
    monkeypatch.setattr(FrozenPass, "__call__", count_and_compute)
    request, in_openvino = run_stages(data, tmp_path / "openvino", settings, until="trainer")

    assert batches == [8, 8, 8]
    assert "warning" not in notes(request)
    assert losses(in_openvino["trainer"]) == pytest.approx(losses(in_tensorflow["trainer"]), rel=0.01)


def test_a_data_set_smaller_than_a_batch_trains(tmp_path):
    model, _ = train(write_squares(tmp_path / "data", count=4), tmp_path / "root", steps=25, batch_size=16)
    assert losses(model)[-1] < losses(model)[0] / 2


@pytest.mark.heavy
def test_accurate_goes_on_from_a_fast_run_on_the_same_data(data, tmp_path):
    fast, _ = train(data, tmp_path, steps=40)
    settings = {"preset": "accurate", "model.image_size": 96, "train.steps": 40}
    _, done = run_stages(data, tmp_path, settings, until="trainer")
    accurate = done["trainer"]
    assert "from the fast run on this data" in accurate.weights
    assert {point.phase for point in accurate.history} == {"fine-tuning"}
    assert np.mean(losses(accurate)[:5]) < np.mean(losses(fast)[:5]) / 1.5


@pytest.mark.heavy
def test_a_time_limit_ends_a_long_schedule_with_a_score(data, tmp_path):
    model, _ = train(data, tmp_path, steps=1_000_000, max_minutes=0.01)
    assert model.history[-1].step < 1000
    assert model.history[-1].score is not None
