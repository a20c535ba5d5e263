"""The training loop: step, log, score, save, stop early."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardline.core.errors import ShardlineError
from shardline.core.parallel.signals import stop_deferred
from shardline.core.progress import Progress
from shardline.store.manifests import TrainingPoint
from shardline.training.batch import Batch
from shardline.training.checkpoints import Checkpoints, Tally, TrainingState
from shardline.training.hardware import Hardware
from shardline.training.plan import Phase
from shardline.training.step import TrainStep
from shardline.vision.runtime import tf

POINTS_PER_PHASE = 48
EVALUATIONS_PER_PHASE = 8
LEAST_STEPS_BETWEEN_EVALUATIONS = 50
INPUT_WAIT_WARNING = 0.1
SAVE_EVERY = 300  # seconds, besides at each evaluation
HOSTS_CONFER_EVERY = 10  # steps


class Score(NamedTuple):
    rank: float  # picks the best checkpoint
    figures: dict[str, float | None]  # to show, the headline first


@dataclass
class Loop:
    state: TrainingState
    checkpoints: Checkpoints
    hardware: Hardware
    log_folder: str
    patience: int
    progress: Progress

    def __post_init__(self) -> None:
        self._saved_at = time.monotonic()
        with tf.device(self.hardware.io_device):
            self._tensorboard = tf.summary.create_file_writer(self.log_folder)

    def run_phase(self, phase: Phase, step: TrainStep, batches: Iterable[Batch], score: Callable[[], Score]) -> None:
        """From where the state stands to the end of the phase."""
        log_every, score_every = self._intervals(phase)
        position = self.state.phase
        first_batch = position.batches
        iterator = iter(batches)
        steady = Tally()
        detail = ""
        self.progress.start(phase.name, phase.steps, "steps")
        self.progress.advance(position.done)
        with stop_deferred() as told_to_stop:
            while position.done < phase.steps:
                until_next_log = log_every - position.done % log_every
                taken = self._take_steps(phase, step, iterator, min(until_next_log, phase.steps - position.done))
                position.unlogged.add(taken)
                if position.batches > first_batch:  # the first call traces the graph and fills the buffers
                    steady.add(taken)
                position.done += taken.steps
                position.batches += taken.steps

                scored = None
                if position.done % score_every == 0 or position.done == phase.steps:
                    with step.averaged():
                        scored = score()
                if scored or position.done % log_every == 0:
                    detail = self._log(phase, position.unlogged, scored)
                    position.unlogged = Tally()
                self.progress.advance(taken.steps, detail)
                if scored:
                    self._track_best(self.hardware.agreed(scored.rank))
                    self._stop_early_if_stuck(phase, step, score_every)
                self._save_if_due(step, scored is not None, told_to_stop(), taken.steps)
        self._warn_of_input_wait(steady)

    def _intervals(self, phase: Phase) -> tuple[int, int]:
        """The steps between two log points, and between two evaluations."""
        log_every = max(math.ceil(phase.steps / POINTS_PER_PHASE), self.hardware.steps_per_call)
        at_least = max(phase.steps / EVALUATIONS_PER_PHASE, LEAST_STEPS_BETWEEN_EVALUATIONS)
        return log_every, math.ceil(at_least / log_every) * log_every

    def _take_steps(self, phase: Phase, step: TrainStep, batches: Iterator[Batch], most: int) -> Tally:
        started = time.perf_counter()
        steps, loss, waited = step.run(batches, most)
        self.state.step += steps
        if not math.isfinite(loss):
            raise ShardlineError(
                f"The loss became NaN at step {self.state.step} ({phase.name}), so training stopped and nothing was "
                f"published. Lower train.learning_rate (this phase peaks at {phase.learning_rate:g}), "
                "or check model.weights."
            )
        return Tally(steps=steps, loss=loss, seconds=time.perf_counter() - started, waited=waited)

    def _track_best(self, rank: float) -> None:
        if rank >= self.state.best_rank:
            self.state.best_rank = rank
            self.state.best_step = self.state.step
        position = self.state.phase
        if rank > position.best_rank:
            position.best_rank = rank
            position.since_best = 0
        else:
            position.since_best += 1

    def _stop_early_if_stuck(self, phase: Phase, step: TrainStep, score_every: int) -> None:
        """Skip to the schedule's last stretch: the gain that comes with a falling learning rate is worth having."""
        position = self.state.phase
        last_stretch = (phase.steps // score_every - 1) * score_every
        if self.patience and position.since_best >= self.patience and position.done < last_stretch:
            self.progress.note(f"{phase.name}: no better in {position.since_best} evaluations, so stopping early")
            self.progress.advance(last_stretch - position.done)
            position.done = last_stretch
            step.optimizer.iterations.assign(position.done)

    def _save_if_due(self, step: TrainStep, scored: bool, stop: bool, steps: int) -> None:
        due = time.monotonic() - self._saved_at > SAVE_EVERY
        if self.hardware.hosts > 1:  # saving involves them all, so they must decide alike
            confer = self.state.step % HOSTS_CONFER_EVERY < steps
            stop = confer and self._on_any_host(stop)
            due = confer and self._on_any_host(due)
        if scored or due or stop:
            self._tensorboard.flush()
            with step.averaged():
                self.checkpoints.save(self.state, step.optimizer)
            self._saved_at = time.monotonic()
        if stop:
            message = f"stopped after saving step {self.state.step}; the same command goes on"
            self.progress.note(message)
            raise ShardlineError(f"Training {message}.")

    def _on_any_host(self, condition: bool) -> bool:
        return self.hardware.agreed(float(condition)) > 0

    def _log(self, phase: Phase, tally: Tally, scored: Score | None) -> str:
        """Returns the text beside the progress bar."""
        point = TrainingPoint(
            step=self.state.step,
            phase=phase.name,
            loss=tally.loss / tally.steps,
            images_per_second=round(tally.steps * phase.batch_size * self.hardware.replicas / tally.seconds, 1),
            input_wait=round(tally.waited / tally.seconds, 4),
            score=next(iter(scored.figures.values())) if scored else None,
        )
        self.state.history.append(point)
        scalars = point.model_dump(include={"loss", "images_per_second", "input_wait"})
        detail = f"loss {point.loss:.3f}  {point.images_per_second:.0f} images/s  input wait {point.input_wait:.0%}"
        if scored and point.score is not None:
            scalars |= {f"eval/{name}": value for name, value in scored.figures.items()}
            figures = "  ".join(f"{name} {value:.3f}" for name, value in scored.figures.items())
            self.progress.note(f"step {self.state.step:>5}  {figures}  {detail}")
        with self._tensorboard.as_default(step=self.state.step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
        return detail

    def _warn_of_input_wait(self, steady: Tally) -> None:
        if steady.steps >= LEAST_STEPS_BETWEEN_EVALUATIONS and steady.waited > INPUT_WAIT_WARNING * steady.seconds:
            share = steady.waited / steady.seconds
            self.progress.note(f"warning: {share:.0%} of the time went on waiting for input; see `shardline profile`")
