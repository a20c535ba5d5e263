"""A network on its hardware, with the steps that are traced for it: for a run, a sweep, an audit and a profile."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.networks.build import build_network
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import keras, tf
from shardline.models.spec import NetworkSpec
from shardline.models.weights.restore import restore
from shardline.models.weights.source import Weights
from shardline.training.batch import Batch
from shardline.training.devices.execution import ExecutionPlan
from shardline.training.devices.hardware import Hardware
from shardline.training.inputs.feed import Feed
from shardline.training.plan import Phase
from shardline.training.step import TrainStep, prediction_step


class Learner:
    def __init__(self, spec: NetworkSpec, weights: Weights, hardware: Hardware, seed: int) -> None:
        self.hardware = hardware
        keras.utils.set_random_seed(seed)
        with hardware.strategy.scope():
            self.network = build_network(spec, hardware.precision, blank_backbone=weights.pretrained)
            self.restored = restore(self.network, weights)
        self._steps: dict[str, tuple[object, TrainStep]] = {}  # each phase's latest, and what it was traced for

    def step_for(
        self,
        phase: Phase,
        execution: ExecutionPlan,
        settings: Settings,
        feed: Feed,
        loss_scale: float | None = None,
    ) -> TrainStep:
        """At the start of its schedule, with a blank optimiser."""
        # A step traces itself for each batch size that it meets.
        any_schedule = replace(phase, steps=0, batch_size=0, learning_rate=0)
        wanted = (any_schedule, execution, settings.train.optimizer, settings.augment, type(feed))
        traced_for, step = self._steps.get(phase.name, (None, None))
        if step and traced_for == wanted:
            step.start_over(phase, settings, loss_scale)
        else:
            step = TrainStep(self.network, execution, phase, settings, loss_scale, feed.complete)
            self._steps[phase.name] = (wanted, step)
        return step

    def fit(
        self, phase: Phase, execution: ExecutionPlan, settings: Settings, feed: Feed, progress: Progress
    ) -> TrainStep:
        """All of a phase's steps and nothing else, where no held-out label may have a say."""
        step = self.step_for(phase, execution, settings, feed)
        batches = feed.train()
        left = phase.steps
        while left:
            done, _, _ = step.run(batches, left)
            left -= done
            progress.advance(done)
        return step

    @cached_property
    def predict_in_float32(self) -> Callable[[Batch], Tensors]:
        """A score should be that of the exported model. Call `update_float32` first."""
        return prediction_step(self._float32, self.hardware)

    def update_float32(self) -> None:
        if self._float32 is not self.network:
            self._float32.copy_from(self.network)

    def to_export(self) -> Network:
        """In float32, with plain variables."""
        if not isinstance(self._float32.variables["top"][0], tf.distribute.DistributedValues):
            self.update_float32()
            return self._float32
        exported = build_network(self.network.spec, blank_backbone=True)
        exported.copy_from(self.network)
        return exported

    @cached_property
    def _float32(self) -> Network:
        if self.hardware.precision == "float32":
            return self.network
        with self.hardware.strategy.scope():
            return build_network(self.network.spec, blank_backbone=True)


def snapshot(variables: Any) -> Callable[[], None]:
    """Call the result to give the variables the values that they have now."""
    values = [(variable, variable.numpy()) for variable in tf.nest.flatten(variables)]

    def rewind() -> None:
        for variable, value in values:
            variable.assign(value)

    return rewind


def shared_learner(spec: NetworkSpec, weights: Weights, hardware: Hardware, seed: int) -> Learner:
    """The last one again, at its initial values, if it would be built the same: building and tracing take seconds."""
    learner, rewind = _last_learner(spec.model_dump_json(), weights, hardware, seed)
    rewind()
    return learner


@lru_cache(maxsize=1)
def _last_learner(spec: str, weights: Weights, hardware: Hardware, seed: int) -> tuple[Learner, Callable[[], None]]:
    learner = Learner(NetworkSpec.model_validate_json(spec), weights, hardware, seed)
    return learner, snapshot([learner.network.variables, learner.network.random_state])
