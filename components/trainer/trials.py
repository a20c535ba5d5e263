"""Train one trial after another without exporting, and keep only the checkpoints of the best."""

import time
from dataclasses import dataclass, replace

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.early_ending import is_outrun
from shardline.components.trainer.order import order_of, training_in
from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.storage.stored import DamagedFile
from shardline.store.keys import content_key
from shardline.store.manifests import MANIFEST, Model, TrainingPoint
from shardline.store.sweeps import Curve, Trial
from shardline.training.job import Job


@dataclass(frozen=True)
class _Leader:
    trial: Trial
    own_folder: str | None  # unless the folder was there before the sweep


class Trials:
    """A trial trains in the folder of the Trainer's artifact for its settings, so the Trainer can finish the best."""

    def __init__(self) -> None:
        self.done: list[Trial] = []
        self._leader: _Leader | None = None
        self._errors: list[ShardlineError] = []

    def best(self) -> int:
        """The place of the first trial with the highest score. If all have failed, the first one's error is raised."""
        if self._leader is None:
            raise self._errors[0]
        return next(place for place, trial in enumerate(self.done) if trial is self._leader.trial)

    def run(self, stage: Stage) -> Trial:
        """Try the stage's settings. That they make training fail is an outcome like any other."""
        stage = replace(stage, started=time.monotonic())
        own_folder = None
        try:
            order = order_of(stage)
            folder = stage.use(stage.request.root.artifact(Model.stage, order.key))
            with storage.lock(folder, stage.note_waiting):
                own_folder = None if storage.is_folder(folder) else folder
                trial = self._reuse_or_train(stage, order.job(stage), order.key, folder)
        except ShardlineError as error:
            self._errors.append(error)
            trial = Trial(score=None, seconds=stage.seconds, state="failed", error=str(error))
        self.done.append(trial)
        if not self._takes_the_lead(trial):
            _discard(own_folder)
            return trial
        if self._leader:
            _discard(self._leader.own_folder)
        self._leader = _Leader(trial, own_folder)
        return trial

    def _takes_the_lead(self, trial: Trial) -> bool:
        if trial.state != "finished":
            return False
        return self._leader is None or (trial.score or 0) > (self._leader.trial.score or 0)

    def _reuse_or_train(self, stage: Stage, job: Job, key: str, folder: str) -> Trial:
        leader = self._leader.trial if self._leader else None
        # The Trainer's key does not say which serving version, or which fast run, training starts from.
        memo = storage.join(job.root.cache("trials"), f"{content_key(key, job.weights.identity)}.json")
        earlier = _read_memo(memo)
        if earlier and (earlier.state == "finished" or is_outrun(earlier.curve, leader)):
            return earlier.model_copy(update={"reused": True})
        model, _ = finished(Model, folder)
        if model:
            return _trial_of(model)
        trial = _train(stage, job, folder, leader)
        trial.write(memo)
        return trial


def _train(stage: Stage, job: Job, folder: str, leader: Trial | None) -> Trial:
    curve: Curve = []

    def keep_going(share: float, score: float) -> bool:
        curve.append((share, score))
        return not is_outrun(curve, leader)

    with training_in(job, folder) as (local_folder, _):
        from shardline.training.trainer import trial

        state = trial(job, local_folder, keep_going)
    score = _score_at(state.best_step, state.history)
    return Trial(
        score=score,
        seconds=stage.seconds,
        state="ended early" if is_outrun(curve, leader) else "finished",
        curve=curve or [(1, score)],  # empty if the checkpoints had reached the end already
    )


def _trial_of(model: Model) -> Trial:
    """An earlier run with the same settings stands for the trial."""
    last_step = model.history[-1].step
    curve = [(point.step / last_step, point.score) for point in model.history if point.score is not None]
    score = _score_at(model.best_step, model.history)
    return Trial(score=score, seconds=model.seconds, state="finished", reused=True, curve=curve)


def _score_at(step: int, history: list[TrainingPoint]) -> float:
    return next(point.score or 0 for point in history if point.step == step)


def _read_memo(location: str) -> Trial | None:
    try:
        return Trial.read_if_there(location)
    except DamagedFile:
        return None


def _discard(folder: str | None) -> None:
    """Each trial's checkpoints take several times the size of the model."""
    if folder is None or not storage.is_folder(folder):
        return
    with storage.lock(folder):
        if not storage.is_file(storage.join(folder, MANIFEST)):  # else another run has finished it meanwhile
            storage.remove(folder)
