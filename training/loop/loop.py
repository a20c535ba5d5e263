"""The training loop: step, log, score, save, stop early."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from shardline.core.errors import ShardlineError
from shardline.core.parallel.signals import stop_deferred
from shardline.core.progress import Progress
from shardline.core.text.display import rate
from shardline.models.runtime import tf
from shardline.store.manifests import TrainingPoint
from shardline.training.batch import Batch
from shardline.training.checkpoints import Checkpoints, Tally, TrainingState
from shardline.training.devices.execution import ExecutionPlan
from shardline.training.inputs.feed import Feed
from shardline.training.loop.forecast import Forecast
from shardline.training.loop.pace import Pace
from shardline.training.loop.pruning import Pruner
from shardline.training.loop.scoring import Score
from shardline.training.plan import Phase
from shardline.training.step import TrainStep

POINTS_PER_PHASE = 48
EVALUATIONS_PER_PHASE = 12
LEAST_STEPS_BETWEEN_EVALUATIONS = 50
LEAST_SHARE_OF_LAST_INTERVAL = 0.5
INPUT_WAIT_WARNING = 0.1
SAVE_EVERY = 300  # seconds, besides at each evaluation
HOSTS_CONFER_EVERY = 10  # steps


@dataclass
class Loop:
    """One phase, from where the state stands."""

    state: TrainingState
    phase: Phase
    phase_count: int
    execution: ExecutionPlan
    step: TrainStep
    feed: Feed
    score: Callable[[], Score]
    pace: Pace
    forecast: Forecast
    pruner: Pruner | None
    checkpoints: Checkpoints
    tensorboard: tf.summary.SummaryWriter
    progress: Progress
    started: float  # when training did, on the monotonic clock

    def __post_init__(self) -> None:
        self._hardware = self.execution.hardware
        self._saved_at = time.monotonic()
        self._steps_cut = 0  # since the last log point
        self._steady = Tally()  # all calls of the step but the first, which traces the graph and fills the buffers
        self._first_batch = self.state.phase.batches
        self._log_every = max(math.ceil(self.phase.steps / POINTS_PER_PHASE), self.execution.steps_per_call)
        at_least = max(self.phase.steps / EVALUATIONS_PER_PHASE, LEAST_STEPS_BETWEEN_EVALUATIONS)
        self._score_every = math.ceil(at_least / self._log_every) * self._log_every

    def run(self) -> bool:
        """False if the pruner stopped it before the end."""
        position = self.state.phase
        batches = self.feed.train()
        detail = ""
        self.step.move_to(position.done)
        self.progress.start(self.phase.name, self.phase.steps, "steps")
        self.progress.advance(position.done)
        with stop_deferred() as told_to_stop:
            while position.done < self.phase.steps:
                before = position.done
                steps = self._take_steps(batches)
                self._move_on(steps)
                scored = self._evaluate() if self._evaluation_is_due(before) else None
                if scored or _passed(before, position.done, self._log_every):
                    detail = self._log(scored)
                self.progress.advance(position.done - before, detail)
                self._save_if_due(scored is not None, told_to_stop(), steps)
                if self._is_pruned(scored):
                    return False
        self._warn_of_input_wait()
        return True

    def _take_steps(self, batches: Iterator[Batch]) -> int:
        """One call of the step, which goes no further than the next log point."""
        position = self.state.phase
        places_left = self.phase.steps - position.done
        on_features = self.feed.backbone_work.seconds
        started = time.perf_counter()
        steps, loss, waited = self.step.run(
            batches, min(self._log_every - position.done % self._log_every, places_left)
        )
        taken = Tally(steps=steps, loss=loss, seconds=time.perf_counter() - started, waited=waited)
        self.state.step += steps
        self._require_finite(loss)

        places_left -= steps
        self.forecast.add(taken, self.pace.steps_for(places_left), math.ceil(places_left / self._score_every))
        if self.feed.backbone_work.seconds > on_features:
            taken.waited = 0  # for the backbone, which is training's own work and no slow input
        if position.batches > self._first_batch:
            self.pace.note_step_seconds((taken.seconds - waited) / steps)
            self._steady.add(taken)
        position.unlogged.add(taken)
        return steps

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            overflow = " float16 may also have overflowed: try train.precision=float32." if self.step.loss_scale else ""
            raise ShardlineError(
                f"The loss became NaN at step {self.state.step} ({self.phase.name}), so training stopped and nothing "
                f"was published. Lower train.learning_rate (this phase peaks at {self.phase.learning_rate:g}), "
                f"or check model.weights.{overflow}"
            )

    def _move_on(self, steps: int) -> None:
        places = self.pace.places(steps, time.monotonic(), self.feed.seconds_owed)
        if math.isfinite(self.pace.deadline):  # each host has a clock of its own
            places = round(self._hardware.agreed(places))
        position = self.state.phase
        position.batches += steps
        position.done += places
        self._steps_cut += max(self.pace.steps_for(places) - steps, 0)
        if places != steps:
            self.step.move_to(position.done)

    def _evaluation_is_due(self, before: int) -> bool:
        """Always at the end, and not just before it, where it would say the same."""
        done = self.state.phase.done
        if done == self.phase.steps:
            return True
        is_near_end = self.phase.steps - done < LEAST_SHARE_OF_LAST_INTERVAL * self._score_every
        is_due = _passed(before, done, self._score_every) and not is_near_end
        return is_due and self._on_any_host(self.pace.has_time_to_evaluate)

    def _evaluate(self) -> Score:
        pace = self.pace
        started = time.monotonic()
        scored = self.score()
        pace.note_evaluation_seconds(time.monotonic() - started)
        rank = self._hardware.agreed(scored.rank)
        if rank >= self.state.best_rank:
            self.state.best_rank = rank
            self.state.best_step = self.state.step
        had_levelled_off = pace.levelled_off
        pace.note_rank(rank)
        if pace.levelled_off and not had_levelled_off and self.state.phase.done < self.phase.steps:
            self.progress.note(f"{self.phase.name}: no better in {pace.patience} evaluations, so stopping early")
        return scored

    def _save_if_due(self, scored: bool, stop: bool, steps: int) -> None:
        due = time.monotonic() - self._saved_at > SAVE_EVERY
        if self._hardware.hosts > 1:  # saving involves them all, so they must decide alike
            confer = self.state.step % HOSTS_CONFER_EVERY < steps
            stop = confer and self._on_any_host(stop)
            due = confer and self._on_any_host(due)
        if scored or due or stop:
            self._save()
        if stop:
            message = f"stopped after saving step {self.state.step}; the same command goes on"
            self.progress.note(message)
            raise ShardlineError(f"Training {message}.")

    def _save(self) -> None:
        self.tensorboard.flush()
        self.state.seconds = time.monotonic() - self.started
        self.state.phase.loss_scale = self.step.loss_scale
        with self.step.averaged():
            self.checkpoints.save(self.state, self.step.optimizer)
        self._saved_at = time.monotonic()

    def _is_pruned(self, scored: Score | None) -> bool:
        if self.pruner is None:
            return False
        position = self.state.phase
        share = (position.number + position.done / self.phase.steps) / self.phase_count
        if scored is None:
            if share < self.pruner.pauses_at:
                return False
            scored = self.score()  # for the pruner alone, so that a trial gives the same model as a run
            self._save()
        self.pruner.report(share, scored.headline or 0)
        return self.pruner.should_prune()

    def _on_any_host(self, condition: bool) -> bool:
        return self._hardware.agreed(float(condition)) > 0

    def _log(self, scored: Score | None) -> str:
        """Returns the text beside the progress bar."""
        tally = self.state.phase.unlogged
        self.state.phase.unlogged = Tally()
        point = TrainingPoint(
            step=self.state.step,
            phase=self.phase.name,
            loss=tally.loss / tally.steps,
            images_per_second=round(tally.steps * self.phase.batch_size * self._hardware.replicas / tally.seconds, 1),
            input_wait=round(tally.waited / tally.seconds, 4),
            score=scored.headline if scored else None,
            steps_cut=self._steps_cut,
        )
        self._steps_cut = 0
        self.state.history.append(point)
        scalars = point.model_dump(include={"loss", "images_per_second", "input_wait"})
        detail = f"loss {point.loss:.3f}  {rate(point.images_per_second)} images/s  input wait {point.input_wait:.0%}"
        if scored and point.score is not None:
            scalars |= {f"eval/{name}": value for name, value in scored.figures.items()}
            figures = "  ".join(f"{name} {value:.3f}" for name, value in scored.figures.items())
            self.progress.note(f"step {self.state.step:>5}  {figures}  {detail}")
        with self.tensorboard.as_default(step=self.state.step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
        return detail

    def _warn_of_input_wait(self) -> None:
        steady = self._steady
        if steady.steps >= LEAST_STEPS_BETWEEN_EVALUATIONS and steady.waited > INPUT_WAIT_WARNING * steady.seconds:
            share = steady.waited / steady.seconds
            self.progress.note(f"warning: {share:.0%} of the time went on waiting for input; see `shardline profile`")


def _passed(before: int, after: int, interval: int) -> bool:
    """Whether a multiple of the interval was reached on the way."""
    return after // interval > before // interval
