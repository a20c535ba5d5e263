"""The training loop: step, log, score, keep the best checkpoint, stop early."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from shardline.components.manifests import TrainingPoint
from shardline.components.trainer.hardware import Hardware
from shardline.components.trainer.inputs import Batch
from shardline.components.trainer.plan import Phase
from shardline.components.trainer.step import TrainStep
from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.vision.networks.network import Network
from shardline.vision.runtime import tf

POINTS_PER_PHASE = 48
EVALUATIONS_PER_PHASE = 8
LEAST_STEPS_BETWEEN_EVALUATIONS = 50
INPUT_WAIT_WARNING = 0.1

Score = tuple[float, float | None]  # what ranks checkpoints, and the headline figure


@dataclass
class _Tally:
    steps: int = 0
    loss: float = 0
    seconds: float = 0
    waited: float = 0

    def add(self, steps: int, loss: float, seconds: float, waited: float) -> None:
        self.steps += steps
        self.loss += loss
        self.seconds += seconds
        self.waited += waited


@dataclass
class Loop:
    network: Network
    hardware: Hardware
    folder: str
    sync: Callable[[], None]  # sends what is new in the folder on to the bucket, if there is one
    metric: str
    patience: int
    progress: Progress
    history: list[TrainingPoint] = field(default_factory=list)
    step: int = 0
    best_step: int = 0
    best_rank: float = -math.inf

    def __post_init__(self) -> None:
        self._checkpoint = tf.train.Checkpoint(network=self.network.variables)
        self._best = storage.join(self.folder, "checkpoints/best")
        self._options = tf.train.CheckpointOptions(experimental_io_device=self.hardware.io_device)
        with tf.device(self.hardware.io_device):
            self._tensorboard = tf.summary.create_file_writer(storage.join(self.folder, "tensorboard"))

    def run_phase(self, phase: Phase, step: TrainStep, batches: Iterable[Batch], score: Callable[[], Score]) -> None:
        """Afterwards the network holds the best weights so far."""
        log_every = max(math.ceil(phase.steps / POINTS_PER_PHASE), self.hardware.steps_per_call)
        stretch = max(phase.steps / EVALUATIONS_PER_PHASE, LEAST_STEPS_BETWEEN_EVALUATIONS)
        score_every = math.ceil(stretch / log_every) * log_every
        self.progress.start(phase.name, phase.steps, "steps")
        iterator, recent, steady, detail = iter(batches), _Tally(), _Tally(), ""
        done, phase_best, since_best = 0, -math.inf, 0
        while done < phase.steps:
            steps, *timing = self._call(phase, step, iterator, min(log_every - done % log_every, phase.steps - done))
            recent.add(steps, *timing)
            if done:  # the first call traces the graph and fills the buffers
                steady.add(steps, *timing)
            done += steps
            scoring = done % score_every == 0 or done == phase.steps
            if scoring or done % log_every == 0:
                rank, figure = score() if scoring else (-math.inf, None)
                detail, recent = self._log(phase, recent, figure), _Tally()
            self.progress.advance(steps, detail)
            if scoring:
                rank = self.hardware.agreed(rank)
                self._keep_if_best(rank)
                phase_best, since_best = (rank, 0) if rank > phase_best else (phase_best, since_best + 1)
                last_stretch = (phase.steps // score_every - 1) * score_every
                if self.patience and since_best >= self.patience and done < last_stretch:
                    # The gain that comes with a falling learning rate is still worth having.
                    self.progress.note(f"{phase.name}: no better in {since_best} evaluations, so stopping early")
                    self.progress.advance(last_stretch - done, detail)
                    done = last_stretch
                    step.optimizer.iterations.assign(done)
        if steady.steps >= LEAST_STEPS_BETWEEN_EVALUATIONS and steady.waited > INPUT_WAIT_WARNING * steady.seconds:
            share = steady.waited / steady.seconds
            self.progress.note(f"warning: {share:.0%} of the time went on waiting for input; see `shardline profile`")
        self._checkpoint.read(self._best, self._options).assert_consumed()

    def _call(
        self, phase: Phase, step: TrainStep, batches: Iterator[Batch], most: int
    ) -> tuple[int, float, float, float]:
        started = time.perf_counter()
        steps, loss, waited = step.run(batches, most)
        self.step += steps
        if not math.isfinite(loss):
            raise ShardlineError(
                f"The loss became NaN at step {self.step} ({phase.name}), so training stopped and nothing was "
                f"published. Lower train.learning_rate (this phase peaks at {phase.learning_rate:g}), "
                "or check model.weights."
            )
        return steps, loss, time.perf_counter() - started, waited

    def _log(self, phase: Phase, tally: _Tally, figure: float | None) -> str:
        point = TrainingPoint(
            step=self.step,
            phase=phase.name,
            loss=tally.loss / tally.steps,
            images_per_second=round(tally.steps * phase.batch_size * self.hardware.replicas / tally.seconds, 1),
            input_wait=round(tally.waited / tally.seconds, 4),
            score=figure,
        )
        self.history.append(point)
        scalars = point.model_dump(include={"loss", "images_per_second", "input_wait"}) | {
            f"eval/{self.metric}": figure
        }
        with self._tensorboard.as_default(step=self.step):
            for name, value in scalars.items():
                if value is not None:
                    tf.summary.scalar(name, value)
        detail = f"loss {point.loss:.3f}  {point.images_per_second:.0f} images/s  input wait {point.input_wait:.0%}"
        if figure is not None:
            self.progress.note(f"step {self.step:>5}  {self.metric} {figure:.3f}  {detail}")
        return detail

    def _keep_if_best(self, rank: float) -> None:
        if rank >= self.best_rank:
            self.best_rank, self.best_step = rank, self.step
            self._checkpoint.write(self._best, self._options)
        self._tensorboard.flush()
        self.sync()
