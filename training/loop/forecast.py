"""Say how long a run expects to take, from the time of each phase's first steps."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shardline.core.parallel.resources import usable_cores
from shardline.core.progress import Progress
from shardline.core.text.display import counted, rough_duration
from shardline.training.checkpoints import Tally
from shardline.training.devices.memory import LEAST_LEARNING_SHARE
from shardline.training.inputs.feed import BackboneWork, Feed
from shardline.training.plan import Phase

SECONDS_TO_MEASURE = 2.0
SHARE_TO_MEASURE = 0.05  # of the phase, if that comes first
BACKWARD_OVER_FORWARD = 2  # in the layers that learn
EVALUATION_OVER_STEP = 0.5  # for each image
SECONDS_TO_EXPORT = 5  # with loading the model again, and the report
GIGAFLOPS_OF_A_CORE = 60  # a fast one, in TensorFlow
GIGAFLOPS_OF_A_CORE_IN_BFLOAT16 = 150
GIGAFLOPS_OF_AN_ACCELERATOR = 10_000


class RunSize(NamedTuple):
    train_images: int
    eval_images: int  # in each of the Trainer's evaluations
    held_out_images: int  # that the Evaluator scores
    gigaflops: float  # of the backbone, for one image
    replicas: int
    accelerated: bool
    precision: str  # of training


class Speed(NamedTuple):
    """In seconds."""

    step: float
    view: float | None  # for the features of one image, if any were computed outside the steps


def describe_phase(phase: Phase, size: RunSize) -> str:
    batch_size = phase.batch_size * size.replicas
    epochs = phase.steps * batch_size / size.train_images
    shown = f"{epochs:,.0f}" if epochs >= 10 else f"{epochs:.2g}"
    unit = "epoch" if shown == "1" else "epochs"
    return f"{phase.name}: {counted(phase.steps, 'step')} of {counted(batch_size, 'image')}, or {shown} {unit}"


def speed_of(steps: Tally, before: BackboneWork, after: BackboneWork) -> Speed:
    """While steps and features are computed side by side, each has half of the processor."""
    on_steps = steps.seconds - steps.waited
    on_views = after.seconds - before.seconds
    views = after.done - before.done
    if not views:
        return Speed(steps.seconds / steps.steps, after.seconds / after.done if after.done else None)
    lost = on_steps * min(on_views / steps.seconds, 1) / 2
    return Speed((on_steps - lost) / steps.steps, (on_views - lost) / views)


def _until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


@dataclass
class Forecast:
    phases: Sequence[Phase]  # the one that is starting, and those after it
    size: RunSize
    feed: Feed
    deadlines: Sequence[float]  # of those phases, on the monotonic clock
    progress: Progress
    is_trial: bool = False  # a sweep may end it early and never export it, so it says nothing of the whole run

    def __post_init__(self) -> None:
        self._steps = Tally()
        self._work_before: BackboneWork | None = None
        self._has_spoken = False

    def add(self, taken: Tally, steps_left: int, evaluations_left: int) -> None:
        """Call it after each call of the step. It keeps the phase's time left up to date, and says the run's once."""
        if self._work_before is None:  # the first call traces the graph
            self._work_before = self.feed.backbone_work
            return
        self._steps.add(taken)
        if self._steps.seconds < SECONDS_TO_MEASURE and self._steps.steps < SHARE_TO_MEASURE * self.phases[0].steps:
            return
        speed = speed_of(self._steps, self._work_before, self.feed.backbone_work)
        for_phase = self._phase_seconds(speed, steps_left, evaluations_left)
        self.progress.expect(min(for_phase, _until(self.deadlines[0])))
        if not (self._has_spoken or self.is_trial):
            self.progress.note(self._message(speed, for_phase + self._later_seconds(speed)))
            self._has_spoken = True

    def _message(self, speed: Speed, training: float) -> str:
        allowed = _until(self.deadlines[-1])
        outlook = f"about {rough_duration(training)}, or less if the score levels off"
        if allowed < training:
            outlook = f"about {rough_duration(allowed)}, of the {rough_duration(training)} that all steps would take"
        afterwards = SECONDS_TO_EXPORT + self.size.held_out_images * self._seconds_on_host(speed, "float32")
        return f"expecting training to take {outlook}; then about {rough_duration(afterwards)} to export and score"

    def _phase_seconds(self, speed: Speed, steps_left: int, evaluations_left: int) -> float:
        per_image = speed.step / self.phases[0].batch_size  # on one replica
        evaluated = evaluations_left * self.size.eval_images
        seconds = steps_left * speed.step + evaluated * per_image * EVALUATION_OVER_STEP
        return seconds + self.feed.backbone_work.missing * (speed.view or self._frozen_seconds(speed))

    def _later_seconds(self, speed: Speed) -> float:
        phase, *later_phases = self.phases
        per_image = speed.step / phase.batch_size
        seconds = 0.0
        for later in later_phases:
            learning_share = 1 if later.trains_early_layers else LEAST_LEARNING_SHARE
            passes = 1 + BACKWARD_OVER_FORWARD * learning_share
            backbone = passes * self._frozen_seconds(speed) if later.trains_backbone else 0
            seconds += later.steps * later.batch_size * (per_image + backbone)
        return seconds

    def _frozen_seconds(self, speed: Speed) -> float:
        """For one image's pass through the backbone."""
        if self.size.accelerated:
            return self.size.gigaflops / GIGAFLOPS_OF_AN_ACCELERATOR
        return self._seconds_on_host(speed, self.size.precision)

    def _seconds_on_host(self, speed: Speed, precision: str) -> float:
        """The views show a slow processor, but not a fast one: OpenVINO makes them several times faster there."""
        of_a_core = GIGAFLOPS_OF_A_CORE_IN_BFLOAT16 if precision == "bfloat16" else GIGAFLOPS_OF_A_CORE
        on_fast_cores = self.size.gigaflops / (of_a_core * usable_cores())
        if self.size.accelerated or speed.view is None:
            return on_fast_cores
        return max(speed.view, on_fast_cores)
