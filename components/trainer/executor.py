"""The Trainer stage."""

import tempfile
from dataclasses import replace

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.fast_run import weights_of_fast_run
from shardline.components.trainer.start import starting_point
from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.parallel.workers import worker_index
from shardline.core.storage.checksums import damage
from shardline.store.keys import model_key
from shardline.store.manifests import Model, Records
from shardline.training.accelerator import find_tpu
from shardline.training.job import CHECKPOINTS, Job
from shardline.vision.models.catalog import find_model


def execute(stage: Stage) -> Model:
    """Train a network on the records, and export it.

    Reads: Transform's records, the initial weights, the checkpoints of an interrupted attempt, and for the preset
        `accurate` the model that `fast` has trained on the same data.
    Writes: the SavedModel, its best checkpoint and TensorBoard's log; and cached features, outside the artifact.
    Decides: the model, once for a name; its initial weights, hardware and schedule; and the checkpoint to keep.
    """
    root = stage.request.root
    settings = stage.request.settings
    records = stage.input(Records)
    tpu = find_tpu(settings.train)
    start = starting_point(stage)
    entry = find_model(start.weights.model_name, records.task)
    if max(records.image_size) < entry.least_side:
        cause = f"{start.weights.model_name} finds nothing in an input under {entry.least_side} pixels"
        raise bad_input("model.image_size", cause, "Raise it, or choose another model.name.")
    key = model_key(records.key, start.weights.model_name, start.identity, settings, entry.recipe.revision)

    def build(folder: str) -> Model:
        job = Job(root, records, settings, start.weights, tpu, stage.progress)
        if trained := weights_of_fast_run(stage, start.weights):
            job = replace(job, weights=trained, follows_fast_run=True)
        return _train(job, folder).model_copy(update={"serving_version": start.serving_version})

    if worker_index() == 0:
        return stage.produce(Model, key, build, resumes=True)

    folder = root.artifact(Model.stage, key)
    model, _ = finished(Model, folder)
    if model:
        return model
    # The other hosts go through every step too, since each may involve them all, but keep nothing.
    with tempfile.TemporaryDirectory() as scratch:
        storage.copy_folder(storage.join(folder, CHECKPOINTS), storage.join(scratch, CHECKPOINTS))
        return build(scratch).model_copy(update={"key": key})


def _train(job: Job, folder: str) -> Model:
    job.progress.start("loading TensorFlow", 0)
    from shardline.training.trainer import train
    from shardline.vision.runtime import tf

    try:
        with storage.staged(folder) as (local_folder, sync):
            return train(job, local_folder, sync)
    except tf.errors.OpError as error:
        if fault := damage(job.records.path(job.root), job.records.files):
            raise ShardlineError(f"{fault}. Run the pipeline again: Transform will write it anew.") from error
        raise
