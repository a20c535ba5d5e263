"""The Trainer stage."""

import tempfile

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.order import order_of, training_in
from shardline.core import storage
from shardline.core.parallel.workers import worker_index
from shardline.store.manifests import TrainerManifest
from shardline.training.job import CHECKPOINTS


def execute(stage: Stage) -> TrainerManifest:
    """Train a network on the records, and export it.

    Reads: Transform's records, the initial weights, the checkpoints of an interrupted attempt, and for the preset
        `accurate` the model that `fast` has trained on the same data.
    Writes: the SavedModel, its best checkpoint and TensorBoard's log; and cached features, outside the artifact.
    Decides: the model, once for a name; its initial weights, hardware and schedule; and the checkpoint to keep.
    """
    order = order_of(stage)

    def build(folder: str) -> TrainerManifest:
        job = order.job(stage)
        with training_in(job, folder) as (local_folder, sync):
            from shardline.training.trainer import train

            trained = train(job, local_folder, sync)
        return trained.model_copy(update={"serving_version": order.start.serving_version})

    if worker_index() == 0:
        return stage.produce(TrainerManifest, order.key, build, resumes=True)

    folder = stage.request.root.artifact(TrainerManifest.stage, order.key)
    model, _ = finished(TrainerManifest, folder)
    if model:
        return model
    # The other hosts go through every step too, since each may involve them all, but keep nothing.
    with tempfile.TemporaryDirectory() as scratch:
        storage.copy_folder(storage.join(folder, CHECKPOINTS), storage.join(scratch, CHECKPOINTS))
        return build(scratch).model_copy(update={"key": order.key})
