"""Train the model that a stage's request and records call for, unless the root has it."""

import tempfile

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.fast_run import after_fast_run
from shardline.components.trainer.job import job_for, training_in
from shardline.core import storage
from shardline.core.parallel.workers import worker_index
from shardline.store.manifests import TrainerManifest
from shardline.training.job import CHECKPOINTS


def trained_model(stage: Stage) -> TrainerManifest:
    job = job_for(stage)

    def build(folder: str) -> TrainerManifest:
        started_from = after_fast_run(stage, job)
        with training_in(started_from, folder) as (local_folder, sync):
            from shardline.training.trainer import train

            return train(started_from, local_folder, sync)

    if worker_index() == 0:
        return stage.produce(TrainerManifest, job.key, build, resumes=True)

    folder = stage.request.root.artifact(TrainerManifest.stage, job.key)
    model, _ = finished(TrainerManifest, folder)
    if model:
        return model
    # The other hosts go through every step too, since each may involve them all, but keep nothing.
    with tempfile.TemporaryDirectory() as scratch:
        storage.copy_folder(storage.join(folder, CHECKPOINTS), storage.join(scratch, CHECKPOINTS))
        return build(scratch).model_copy(update={"key": job.key})
