"""A network at its initial weights, with the functions that are traced for it.

Building and tracing take seconds, so a sweep's trial takes over the last one's rig where it would build the same.
"""

from dataclasses import replace

from shardline.core.settings.schema import Settings
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.models.spec import NetworkSpec
from shardline.models.weights.restore import restore
from shardline.training.devices.hardware import Hardware
from shardline.training.inputs.feed import Feed
from shardline.training.job import Handover, Job
from shardline.training.plan import Phase
from shardline.training.step import TrainStep, prediction_step


class Rig:
    def __init__(self, job: Job, spec: NetworkSpec, hardware: Hardware) -> None:
        self._hardware = hardware
        keras.utils.set_random_seed(job.settings.train.seed)
        with hardware.strategy.scope():
            self.network = build_network(spec, hardware.precision, blank_backbone=job.weights.kind != "none")
            self.restored = restore(self.network, job.weights)
            # The score should be that of the exported model, which is float32.
            self.scored = self.network if hardware.precision == "float32" else build_network(spec, blank_backbone=True)
        self.predict = prediction_step(self.scored, hardware)

    def step_for(self, phase: Phase, settings: Settings, loss_scale: float | None, feed: Feed) -> TrainStep:
        """At the start of its schedule."""
        return TrainStep(self.network, self._hardware, phase, settings, loss_scale, feed.complete)


class SharedRig(Rig):
    def __init__(self, job: Job, spec: NetworkSpec, hardware: Hardware) -> None:
        super().__init__(job, spec, hardware)
        self.origin = _origin(job, spec, hardware)
        variables = tf.nest.flatten([self.network.variables, self.network.random_state])
        self._initial_values = [(variable, variable.numpy()) for variable in variables]
        self._steps: dict[str, tuple[object, TrainStep]] = {}  # each phase's latest, and what it was traced for

    def rewind(self) -> None:
        for variable, value in self._initial_values:
            variable.assign(value)

    def step_for(self, phase: Phase, settings: Settings, loss_scale: float | None, feed: Feed) -> TrainStep:
        # A step traces itself for each batch size that it meets.
        any_schedule = replace(phase, steps=0, batch_size=0, learning_rate=0)
        wanted = (any_schedule, settings.train.optimizer, settings.augment, type(feed))
        traced_for, step = self._steps.get(phase.name, (None, None))
        if step and traced_for == wanted:
            step.start_over(phase, settings)
        else:
            step = super().step_for(phase, settings, loss_scale, feed)
            self._steps[phase.name] = (wanted, step)
        return step


def rig_for(job: Job, spec: NetworkSpec, hardware: Hardware, handover: Handover | None) -> Rig:
    if handover is None or not _can_share(hardware):
        return Rig(job, spec, hardware)
    if handover.rig and handover.rig.origin == _origin(job, spec, hardware):
        handover.rig.rewind()
    else:
        handover.rig = SharedRig(job, spec, hardware)
    return handover.rig


def _can_share(hardware: Hardware) -> bool:
    """An accelerator's step holds its feed's features, and in float16 a step holds a loss scale."""
    return hardware.is_one_cpu and hardware.precision != "float16"


def _origin(job: Job, spec: NetworkSpec, hardware: Hardware) -> tuple[object, ...]:
    """All that a network's layers and initial values follow from."""
    return spec, job.weights.identity, job.settings.train.seed, hardware.precision
