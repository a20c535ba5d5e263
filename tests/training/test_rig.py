"""A trial that takes over another's network and traced steps has to train as if it had built its own."""

import math
from dataclasses import replace

import pytest
from networks import run_stages, write_squares

from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings
from shardline.models.weights.source import find_weights
from shardline.training.job import Handover, Job
from shardline.training.trainer import trial

pytestmark = pytest.mark.heavy

# Both phases, with dropout, Muon, averaged weights, and batch statistics that change in the backbone too.
SETTINGS = {"model.name": "dense-resnet18", "model.image_size": 64, "train.backbone": "fine-tune", "train.steps": 15}


class Lenient:
    pauses_at = math.inf

    def lets_go_on(self, share, score):
        return True


@pytest.fixture(scope="module")
def losses(tmp_path_factory):
    home = tmp_path_factory.mktemp("rig")
    request, done = run_stages(write_squares(home / "data"), home / "root", SETTINGS, until="transform")
    weights = find_weights(request.settings.model, Progress())
    usual = Job(request.root, done["transform"], request.settings, weights, None, Progress())

    def train(handover, **changes):
        settings = load_settings(None, SETTINGS | {f"train.{key}": value for key, value in changes.items()})
        state = trial(replace(usual, settings=settings), str(tmp_path_factory.mktemp("trial")), Lenient(), handover)
        return [point.loss for point in state.history]

    return train


def test_earlier_trials_leave_no_trace_even_if_they_fail(losses):
    handover = Handover()
    losses(handover, learning_rate=0.02, batch_size=16, steps=10, warmup_steps=3)
    rig = handover.rig
    with pytest.raises(ShardlineError, match="NaN"):
        losses(handover, learning_rate=1e30)

    assert losses(handover) == pytest.approx(losses(Handover()), rel=1e-5)
    assert handover.rig is rig


@pytest.mark.parametrize("change", [{"seed": 1}, {"optimizer": "sgd"}])
def test_what_the_network_or_its_step_was_built_from_can_be_tried_too(losses, change):
    handover = Handover()
    usual = losses(handover, backbone="frozen")
    changed = losses(handover, backbone="frozen", **change)

    assert changed == pytest.approx(losses(Handover(), backbone="frozen", **change), rel=1e-5)
    assert changed != pytest.approx(usual, rel=1e-3)
