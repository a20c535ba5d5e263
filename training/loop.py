"""The training loop: step, log, score, save, stop early."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from shardline.core.errors import ShardlineError
from shardline.core.parallel.signals import stop_deferred
from shardline.core.progress import Progress
from shardline.store.manifests import TrainingPoint
from shardline.training.checkpoints import Checkpoints, Tally, TrainingState
from shardline.training.hardware import Hardware
from shardline.training.inputs.records import Batch
from shardline.training.plan import Phase
from shardline.training.step import TrainStep
from shardline.vision.runtime import tf

POINTS_PER_PHASE = 48
EVALUATIONS_PER_PHASE = 8
LEAST_STEPS_BETWEEN_EVALUATIONS = 50
INPUT_WAIT_WARNING = 0.1
SAVE_EVERY = 300  # seconds, besides at each evaluation
HOSTS_CONFER_EVERY = 10  # steps

Score = tuple[float, float | None]  # what ranks checkpoints, and the headline figure


@dataclass
class Loop:
    state: TrainingState
    checkpoints: Checkpoints
    hardware: Hardware
    log_folder: str
    metric: str
    patience: int
    progress: Progress

    def __post_init__(self) -> None:
        self._saved = time.monotonic()
        with tf.device(self.hardware.io_device):
            self._tensorboard = tf.summary.create_file_writer(self.log_folder)

    def run_phase(self, phase: Phase, step: TrainStep, batches: Iterable[Batch], score: Callable[[], Score]) -> None:
        """From where the state stands to the end of the phase."""
        log_every = max(math.ceil(phase.steps / POINTS_PER_PHASE), self.hardware.steps_per_call)
        stretch = max(phase.steps / EVALUATIONS_PER_PHASE, LEAST_STEPS_BETWEEN_EVALUATIONS)
        score_every = math.ceil(stretch / log_every) * log_every
        at, iterator, steady, detail = self.state.phase, iter(batches), Tally(), ""
        first_batch = at.batches
        self.progress.start(phase.name, phase.steps, "steps")
        self.progress.advance(at.done)
        with stop_deferred() as told_to_stop:
            while at.done < phase.steps:
                most = min(log_every - at.done % log_every, phase.steps - at.done)
                steps, *timing = self._call(phase, step, iterator, most)
                at.unlogged.add(steps, *timing)
                if at.batches > first_batch:  # the first call traces the graph and fills the buffers
                    steady.add(steps, *timing)
                at.done, at.batches = at.done + steps, at.batches + steps
                scoring = at.done % score_every == 0 or at.done == phase.steps
                if scoring or at.done % log_every == 0:
                    rank, figure = score() if scoring else (-math.inf, None)
                    detail, at.unlogged = self._log(phase, at.unlogged, figure), Tally()
                self.progress.advance(steps, detail)
                if scoring:
                    self._judge(self.hardware.agreed(rank), phase, step, (phase.steps // score_every - 1) * score_every)
                self._save_if_due(step, scoring, told_to_stop(), steps)
        if steady.steps >= LEAST_STEPS_BETWEEN_EVALUATIONS and steady.waited > INPUT_WAIT_WARNING * steady.seconds:
            share = steady.waited / steady.seconds
            self.progress.note(f"warning: {share:.0%} of the time went on waiting for input; see `shardline profile`")

    def _judge(self, rank: float, phase: Phase, step: TrainStep, last_stretch: int) -> None:
        state, at = self.state, self.state.phase
        if rank >= state.best_rank:
            state.best_rank, state.best_step = rank, state.step
        at.best_rank, at.since_best = (rank, 0) if rank > at.best_rank else (at.best_rank, at.since_best + 1)
        if self.patience and at.since_best >= self.patience and at.done < last_stretch:
            # The gain that comes with a falling learning rate is still worth having.
            self.progress.note(f"{phase.name}: no better in {at.since_best} evaluations, so stopping early")
            self.progress.advance(last_stretch - at.done)
            at.done = last_stretch
            step.optimizer.iterations.assign(at.done)

    def _save_if_due(self, step: TrainStep, scored: bool, stop: bool, steps: int) -> None:
        due = time.monotonic() - self._saved > SAVE_EVERY
        if self.hardware.hosts > 1:  # saving involves them all, so they must decide alike
            confer = self.state.step % HOSTS_CONFER_EVERY < steps
            stop, due = (confer and self.hardware.agreed(float(wish)) > 0 for wish in (stop, due))
        if scored or due or stop:
            self._tensorboard.flush()
            self.checkpoints.save(self.state, step.optimizer)
            self._saved = time.monotonic()
        if stop:
            self.progress.note(message := f"stopped after saving step {self.state.step}; the same command goes on")
            raise ShardlineError(f"Training {message}.")

    def _call(
        self, phase: Phase, step: TrainStep, batches: Iterator[Batch], most: int
    ) -> tuple[int, float, float, float]:
        started = time.perf_counter()
        steps, loss, waited = step.run(batches, most)
        self.state.step += steps
        if not math.isfinite(loss):
            raise ShardlineError(
                f"The loss became NaN at step {self.state.step} ({phase.name}), so training stopped and nothing was "
                f"published. Lower train.learning_rate (this phase peaks at {phase.learning_rate:g}), "
                "or check model.weights."
            )
        return steps, loss, time.perf_counter() - started, waited

    def _log(self, phase: Phase, tally: Tally, figure: float | None) -> str:
        point = TrainingPoint(
            step=self.state.step,
            phase=phase.name,
            loss=tally.loss / tally.steps,
            images_per_second=round(tally.steps * phase.batch_size * self.hardware.replicas / tally.seconds, 1),
            input_wait=round(tally.waited / tally.seconds, 4),
            score=figure,
        )
        self.state.history.append(point)
        scalars = point.model_dump(include={"loss", "images_per_second", "input_wait"}) | {
            f"eval/{self.metric}": figure
        }
        with self._tensorboard.as_default(step=self.state.step):
            for name, value in scalars.items():
                if value is not None:
                    tf.summary.scalar(name, value)
        detail = f"loss {point.loss:.3f}  {point.images_per_second:.0f} images/s  input wait {point.input_wait:.0%}"
        if figure is not None:
            self.progress.note(f"step {self.state.step:>5}  {self.metric} {figure:.3f}  {detail}")
        return detail
