"""One trial of a sweep, trained in parts and never exported."""

import time
from dataclasses import replace

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.fast_run import after_fast_run
from shardline.components.trainer.job import job_for, training_in
from shardline.components.trainer.teaching import after_teaching
from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.store.keys import content_key
from shardline.store.manifests import MANIFEST, TrainerManifest, TrainingPoint
from shardline.store.runs import read_if_intact
from shardline.store.sweeps import Trial
from shardline.training.job import Job
from shardline.training.loop.pruning import Pruner


class TrialRunner:
    """It trains in the folder of the Trainer's artifact for its settings, so the Trainer can finish the best."""

    def __init__(self, stage: Stage, title: str, tried: dict[str, object]) -> None:
        self.stage = stage
        self.title = title
        self.trial = Trial(settings=tried, score=None, seconds=0, state="ended early", reused=True)
        self.error: ShardlineError | None = None
        self._own_folder: str | None = None  # unless the folder was there before the sweep

    def train(self, progress: Progress, pruner: Pruner) -> None:
        """That the settings make training fail is an outcome like any other."""
        stage = replace(self.stage, progress=progress, started=time.monotonic())
        try:
            job = job_for(after_teaching(stage))
            folder = stage.use(job.root.artifact(TrainerManifest.stage, job.key))
            with storage.lock(folder, stage.note_waiting):
                if not storage.is_folder(folder):
                    self._own_folder = folder
                trial, reused = self._reuse_or_train(stage, after_fast_run(stage, job), folder, pruner)
        except ShardlineError as error:
            self.error = error
            trial = Trial(score=None, seconds=self.trial.seconds + stage.seconds, state="failed", error=str(error))
            reused = False
        self.trial = trial.model_copy(update={"settings": self.trial.settings, "reused": reused and self.trial.reused})

    def discard(self) -> None:
        """Its checkpoints take several times the size of the model."""
        folder = self._own_folder
        if folder is None or not storage.is_folder(folder):
            return
        with storage.lock(folder):
            if not storage.is_file(storage.join(folder, MANIFEST)):  # else another run has finished it meanwhile
                storage.remove(folder)

    def _reuse_or_train(self, stage: Stage, job: Job, folder: str, pruner: Pruner) -> tuple[Trial, bool]:
        """The trial, and whether it was reused."""
        # The Trainer's key does not say which serving version, or which fast run, training starts from.
        memo = storage.join(job.root.cache("trials"), f"{content_key(job.key, job.weights.identity)}.json")
        earlier = read_if_intact(Trial, memo)
        if earlier and earlier.state == "finished":
            return earlier, True
        model, _ = finished(TrainerManifest, folder)
        if model:
            return _trial_of(model), True
        if earlier:
            pruner.curve = earlier.curve
            if pruner.should_prune():
                return earlier, True
        trial = _train(stage, job, folder, pruner)
        trial.seconds += self.trial.seconds
        trial.write(memo)
        return trial, False


def _train(stage: Stage, job: Job, folder: str, pruner: Pruner) -> Trial:
    with training_in(job, folder) as (local_folder, _):
        from shardline.training.trainer import trial

        state = trial(job, local_folder, pruner)
    curve = pruner.curve
    if pruner.should_prune():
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
