"""The training loop: step, log, score, save, stop early."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from shardline.core.errors import ShardlineError
from shardline.core.parallel.signals import stop_deferred
from shardline.core.progress import Progress
from shardline.core.text.display import rate
from shardline.models.runtime import tf
from shardline.store.manifests import TrainingPoint
from shardline.training.batch import Batch
from shardline.training.checkpoints import Checkpoints, Tally, TrainingState
from shardline.training.devices.hardware import Hardware
from shardline.training.inputs.feed import Feed
from shardline.training.job import Referee
from shardline.training.loop.forecast import Forecast
from shardline.training.loop.pace import Clock, Pace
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
    state: TrainingState
    checkpoints: Checkpoints
    hardware: Hardware
    log_folder: str
    clock: Clock
    progress: Progress
    phase_count: int
    referee: Referee | None

    def __post_init__(self) -> None:
        self._saved_at = time.monotonic()
        self._steps_cut = 0  # since the last log point
        with tf.device(self.hardware.io_device):
            self._tensorboard = tf.summary.create_file_writer(self.log_folder)

    def run_phase(
        self, phase: Phase, step: TrainStep, feed: Feed, pace: Pace, score: Callable[[], Score], forecast: Forecast
    ) -> bool:
        """From where the state stands to the end of the phase. False if the referee stopped it before that."""
        batches = feed.train()
        try:
            return self._run(phase, step, feed, batches, pace, score, forecast)
        finally:
            if isinstance(batches, Generator):
                batches.close()
            feed.close()

    def _run(
        self,
        phase: Phase,
        step: TrainStep,
        feed: Feed,
        batches: Iterator[Batch],
        pace: Pace,
        score: Callable[[], Score],
        forecast: Forecast,
    ) -> bool:
        log_every, score_every = self._intervals(phase)
        position = self.state.phase
        first_batch = position.batches
        steady = Tally()
        detail = ""
        step.move_to(position.done)
        self.progress.start(phase.name, phase.steps, "steps")
        self.progress.advance(position.done)
        with stop_deferred() as told_to_stop:
            while position.done < phase.steps:
                before = position.done
                on_features = feed.backbone_work.seconds
                taken = self._take_steps(
                    phase, step, batches, min(log_every - before % log_every, phase.steps - before)
                )
                is_steady = position.batches > first_batch  # the first call traces the graph and fills the buffers
                if is_steady:
                    pace.note_step_seconds((taken.seconds - taken.waited) / taken.steps)
                places_left = phase.steps - before - taken.steps
                forecast.add(taken, pace.steps_for(places_left), evaluations_left=math.ceil(places_left / score_every))
                if feed.backbone_work.seconds > on_features:
                    taken.waited = 0  # for the backbone, which is training's own work and no slow input
                if is_steady:
                    steady.add(taken)
                position.unlogged.add(taken)
                self._move_on(step, pace, taken.steps, feed.seconds_owed)

                scored = None
                is_due = _evaluation_is_due(before, position.done, score_every, phase.steps)
                if position.done == phase.steps or (is_due and self._on_any_host(pace.has_time_to_evaluate)):
                    scored = self._evaluate(phase, step, pace, score)
                if scored or _passed(before, position.done, log_every):
                    detail = self._log(phase, position.unlogged, scored)
                    position.unlogged = Tally()
                self.progress.advance(position.done - before, detail)
                self._save_if_due(step, scored is not None, told_to_stop(), taken.steps)
                if self._referee_stops_it(phase, step, score, scored):
                    return False
        self._warn_of_input_wait(steady)
        return True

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
            overflow = " float16 may also have overflowed: try train.precision=float32." if step.loss_scale else ""
            raise ShardlineError(
                f"The loss became NaN at step {self.state.step} ({phase.name}), so training stopped and nothing was "
                f"published. Lower train.learning_rate (this phase peaks at {phase.learning_rate:g}), "
                f"or check model.weights.{overflow}"
            )
        return Tally(steps=steps, loss=loss, seconds=time.perf_counter() - started, waited=waited)

    def _move_on(self, step: TrainStep, pace: Pace, steps: int, seconds_owed: float) -> None:
        places = pace.places(steps, time.monotonic(), seconds_owed)
        if math.isfinite(pace.deadline):  # each host has a clock of its own
            places = round(self.hardware.agreed(places))
        position = self.state.phase
        position.batches += steps
        position.done += places
        self._steps_cut += max(pace.steps_for(places) - steps, 0)
        if places != steps:
            step.move_to(position.done)

    def _evaluate(self, phase: Phase, step: TrainStep, pace: Pace, score: Callable[[], Score]) -> Score:
        started = time.monotonic()
        with step.averaged():
            scored = score()
        pace.note_evaluation_seconds(time.monotonic() - started)
        rank = self.hardware.agreed(scored.rank)
        if rank >= self.state.best_rank:
            self.state.best_rank = rank
            self.state.best_step = self.state.step
        had_levelled_off = pace.levelled_off
        pace.note_rank(rank)
        if pace.levelled_off and not had_levelled_off and self.state.phase.done < phase.steps:
            self.progress.note(f"{phase.name}: no better in {pace.patience} evaluations, so stopping early")
        return scored

    def _save_if_due(self, step: TrainStep, scored: bool, stop: bool, steps: int) -> None:
        due = time.monotonic() - self._saved_at > SAVE_EVERY
        if self.hardware.hosts > 1:  # saving involves them all, so they must decide alike
            confer = self.state.step % HOSTS_CONFER_EVERY < steps
            stop = confer and self._on_any_host(stop)
            due = confer and self._on_any_host(due)
        if scored or due or stop:
            self._save(step)
        if stop:
            message = f"stopped after saving step {self.state.step}; the same command goes on"
            self.progress.note(message)
            raise ShardlineError(f"Training {message}.")

    def _save(self, step: TrainStep) -> None:
        self._tensorboard.flush()
        self.state.seconds = self.clock.seconds
        self.state.phase.loss_scale = step.loss_scale
        with step.averaged():
            self.checkpoints.save(self.state, step.optimizer)
        self._saved_at = time.monotonic()

    def _referee_stops_it(
        self, phase: Phase, step: TrainStep, score: Callable[[], Score], scored: Score | None
    ) -> bool:
        if self.referee is None:
            return False
        position = self.state.phase
        share = (position.number + position.done / phase.steps) / self.phase_count
        if scored is None and share >= self.referee.pauses_at:
            # This score is the referee's alone, so that a trial gives the same model as a run.
            with step.averaged():
                scored = score()
            self._save(step)
        return scored is not None and not self.referee.lets_go_on(share, scored.headline or 0)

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
        with self._tensorboard.as_default(step=self.state.step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
        return detail

    def _warn_of_input_wait(self, steady: Tally) -> None:
        if steady.steps >= LEAST_STEPS_BETWEEN_EVALUATIONS and steady.waited > INPUT_WAIT_WARNING * steady.seconds:
            share = steady.waited / steady.seconds
            self.progress.note(f"warning: {share:.0%} of the time went on waiting for input; see `shardline profile`")


def _evaluation_is_due(before: int, after: int, interval: int, end: int) -> bool:
    """Not just before the phase's last one, which would say the same."""
    return _passed(before, after, interval) and end - after >= LEAST_SHARE_OF_LAST_INTERVAL * interval


def _passed(before: int, after: int, interval: int) -> bool:
    """Whether a multiple of the interval was reached on the way."""
    return after // interval > before // interval
