"""Training in float16, as on a card without bfloat16. A CPU computes the same, only slowly."""

from dataclasses import replace

import numpy as np
import pytest
from networks import notes, run_stages, spec_of, write_squares
from replicas import examples

from shardline.core.errors import ShardlineError
from shardline.core.settings.schema import Settings
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.training import step as step_module
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import Hardware
from shardline.training.loop.loop import Loop
from shardline.training.plan import Phase
from shardline.training.step import TrainStep

pytestmark = pytest.mark.heavy


def values(variables):
    return np.concatenate([np.ravel(variable.numpy()) for variable in variables])


def test_a_step_that_overflows_changes_nothing_and_halves_the_scale():
    """With Muon and averaged weights, all compiled as on a GPU."""
    hardware = Hardware("gpu", tf.distribute.OneDeviceStrategy("CPU:0"), "float16")
    with hardware.strategy.scope():
        network = build_network(spec_of(name="dense-resnet18", size=(64, 64)), "float16")
    phase = Phase("heads", 40, 8, 0.01)
    execution = replace(plan_execution(hardware, phase, network.spec), jit_compile=True)
    step = TrainStep(network, execution, phase, Settings(), loss_scale=2.0**24)
    batches = iter(tf.data.Dataset.from_tensors(examples("detection")).repeat())
    learned = [*network.trainable_variables(with_backbone=False), *step.optimizer.weights[1:]]
    before = values(learned)

    _, first_loss, _ = step.run(batches, 1)
    np.testing.assert_array_equal(values(learned), before)
    assert step.loss_scale == 2.0**23

    for _ in range(39):
        _, last_loss, _ = step.run(batches, 1)
    assert step.loss_scale > 1 and np.isfinite(values(learned)).all()
    assert last_loss < 0.7 * first_loss

    step.start_over(phase, Settings(), loss_scale=None)  # as for a sweep's next trial
    assert step.loss_scale == step_module.FIRST_LOSS_SCALE


def test_a_run_resumes_with_its_scale_and_scores_the_float32_model(tmp_path, monkeypatch):
    data = write_squares(tmp_path / "data", "classification", count=20)
    settings = {"model.name": "resnet18", "model.image_size": 32, "train.precision": "float16"}
    settings |= {"train.steps": 12, "train.batch_size": 4}
    save_if_due = Loop._save_if_due
    scales = {}

    def stop_at_step_6(loop, scored, stop, steps):
        scales[loop.state.step] = loop.step.loss_scale
        save_if_due(loop, scored, loop.state.step == 6, steps)

    scored_types = set()

    def noting_the_type(network, hardware):
        scored_types.add(network.dtype)
        return step_module.prediction_step(network, hardware)

    monkeypatch.setattr(Loop, "_save_if_due", stop_at_step_6)
    monkeypatch.setattr("shardline.training.learner.prediction_step", noting_the_type)
    monkeypatch.setattr(step_module, "FIRST_LOSS_SCALE", 1.0)
    monkeypatch.setattr(step_module, "STEPS_TO_DOUBLE_LOSS_SCALE", 3)
    with pytest.raises(ShardlineError, match="stopped after saving step 6"):
        run_stages(data, tmp_path / "root", settings, until="trainer")
    request, done = run_stages(data, tmp_path / "root", settings, until="evaluator")

    assert "in float16" in notes(request) and "resuming from the checkpoint of step 6" in notes(request)
    assert [scales[step] for step in (6, 7, 12)] == [4, 4, 16]
    assert scored_types == {tf.float32}
    assert done["trainer"].history[-1].score == done["evaluator"].metrics["eval"]["accuracy"] == 1
