"""One trial of a sweep, trained in parts and never exported."""

import math
import time
from dataclasses import dataclass, replace

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.early_ending import is_outrun
from shardline.components.trainer.order import order_of, training_in
from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.storage.stored import DamagedFile
from shardline.store.keys import content_key
from shardline.store.manifests import MANIFEST, TrainerManifest, TrainingPoint
from shardline.store.sweeps import Curve, Trial
from shardline.training.job import Handover, Job


@dataclass
class _Referee:
    pauses_at: float
    leader: Trial | None

    def __post_init__(self) -> None:
        self.curve: Curve = []

    def stops(self, curve: Curve) -> bool:
        share = curve[-1][0] if curve else 0
        return self.pauses_at <= share < 1 or is_outrun(curve, self.leader)

    def lets_go_on(self, share: float, score: float) -> bool:
        # There are later points if the trial has lost its checkpoints, and so starts over.
        self.curve = [point for point in self.curve if point[0] < share]
        self.curve.append((share, score))
        return not self.stops(self.curve)


class Entrant:
    """It trains in the folder of the Trainer's artifact for its settings, so the Trainer can finish the best."""

    def __init__(self, stage: Stage, handover: Handover) -> None:
        self._stage = stage
        self._handover = handover
        self._own_folder: str | None = None  # unless the folder was there before the sweep
        self._has_trained = False
        self.trial = Trial(score=None, seconds=0, state="ended early")
        self.error: ShardlineError | None = None

    def train(self, progress: Progress, leader: Trial | None = None, pauses_at: float = math.inf) -> Trial:
        """That the settings make training fail is an outcome like any other."""
        stage = replace(self._stage, progress=progress, started=time.monotonic())
        try:
            order = order_of(stage)
            folder = stage.use(stage.request.root.artifact(TrainerManifest.stage, order.key))
            with storage.lock(folder, stage.note_waiting):
                if not storage.is_folder(folder):
                    self._own_folder = folder
                trial = self._reuse_or_train(stage, order.job(stage), order.key, folder, _Referee(pauses_at, leader))
            self.trial = trial.model_copy(update={"reused": not self._has_trained})
        except ShardlineError as error:
            self.error = error
            self.trial = Trial(score=None, seconds=self.trial.seconds + stage.seconds, state="failed", error=str(error))
        return self.trial

    def discard(self) -> None:
        """Its checkpoints take several times the size of the model."""
        folder = self._own_folder
        if folder is None or not storage.is_folder(folder):
            return
        with storage.lock(folder):
            if not storage.is_file(storage.join(folder, MANIFEST)):  # else another run has finished it meanwhile
                storage.remove(folder)

    def _reuse_or_train(self, stage: Stage, job: Job, key: str, folder: str, referee: _Referee) -> Trial:
        # The Trainer's key does not say which serving version, or which fast run, training starts from.
        memo = storage.join(job.root.cache("trials"), f"{content_key(key, job.weights.identity)}.json")
        earlier = _read_memo(memo)
        if earlier and earlier.state == "finished":
            return earlier
        model, _ = finished(TrainerManifest, folder)
        if model:
            return _trial_of(model)
        if earlier and referee.stops(earlier.curve):
            return earlier
        if earlier:
            referee.curve = earlier.curve
        trial = _train(stage, job, folder, referee, self._handover)
        trial.seconds += self.trial.seconds
        trial.write(memo)
        self._has_trained = True
        return trial


def _train(stage: Stage, job: Job, folder: str, referee: _Referee, handover: Handover) -> Trial:
    with training_in(job, folder) as (local_folder, _):
        from shardline.training.trainer import trial

        state = trial(job, local_folder, referee, handover)
    curve = referee.curve
    if referee.stops(curve):
        return Trial(score=max(score for _, score in curve), seconds=stage.seconds, state="ended early", curve=curve)
    score = _score_at(state.best_step, state.history)
    curve = curve or [(1, score)]  # empty if the checkpoints had reached the end already
    return Trial(score=score, seconds=stage.seconds, state="finished", curve=curve)


def _trial_of(model: TrainerManifest) -> Trial:
    """An earlier run with the same settings stands for the trial."""
    last_step = model.history[-1].step
    curve = [(point.step / last_step, point.score) for point in model.history if point.score is not None]
    score = _score_at(model.best_step, model.history)
    return Trial(score=score, seconds=model.seconds, state="finished", curve=curve)


def _score_at(step: int, history: list[TrainingPoint]) -> float:
    return next(point.score or 0 for point in history if point.step == step)


def _read_memo(location: str) -> Trial | None:
    try:
        return Trial.read_if_there(location)
    except DamagedFile:
        return None
