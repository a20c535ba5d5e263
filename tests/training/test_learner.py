"""A trial that takes over another's network and traced steps has to train as if it had built its own."""

from dataclasses import replace

import pytest
from networks import run_stages, write_squares

from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings
from shardline.models.weights.source import find_weights
from shardline.training.job import Job
from shardline.training.learner import _last_learner
from shardline.training.loop.pruning import Pruner
from shardline.training.trainer import trial

pytestmark = pytest.mark.heavy

# Both phases, with dropout, Muon, averaged weights, and batch statistics that change in the backbone too.
SETTINGS = {"model.name": "dense-resnet18", "model.image_size": 64, "train.backbone": "fine-tune", "train.steps": 15}


@pytest.fixture(scope="module")
def losses(tmp_path_factory):
    home = tmp_path_factory.mktemp("learner")
    request, done = run_stages(write_squares(home / "data"), home / "root", SETTINGS, until="transform")
    weights = find_weights(request.settings.model, Progress())
    usual = Job(request.root, done["transform"], request.settings, weights, None, Progress())

    def train(fresh=False, **changes):
        if fresh:
            _last_learner.cache_clear()
        settings = load_settings(None, SETTINGS | {f"train.{key}": value for key, value in changes.items()})
        state = trial(replace(usual, settings=settings), str(tmp_path_factory.mktemp("trial")), Pruner())
        return [point.loss for point in state.history]

    return train


def test_earlier_trials_leave_no_trace_even_if_they_fail(losses):
    losses(fresh=True, learning_rate=0.02, batch_size=16, steps=10, warmup_steps=3)
    with pytest.raises(ShardlineError, match="NaN"):
        losses(learning_rate=1e30)
    shared = losses()

    assert _last_learner.cache_info().hits == 2
    assert shared == pytest.approx(losses(fresh=True), rel=1e-5)


@pytest.mark.parametrize("change", [{"seed": 1}, {"optimizer": "sgd"}])
def test_what_the_network_or_its_step_was_built_from_can_be_tried_too(losses, change):
    usual = losses(fresh=True, backbone="frozen")
    changed = losses(backbone="frozen", **change)

    assert changed == pytest.approx(losses(fresh=True, backbone="frozen", **change), rel=1e-5)
    assert changed != pytest.approx(usual, rel=1e-3)
