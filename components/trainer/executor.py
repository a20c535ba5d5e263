import tempfile

from shardline.components.manifests import Model, Records
from shardline.components.stage import Stage, finished
from shardline.components.trainer.accelerator import find_tpu
from shardline.components.trainer.start import CHECKPOINTS, starting_point
from shardline.core import storage
from shardline.core.checksums import damage
from shardline.core.errors import ShardlineError
from shardline.core.stored import content_key
from shardline.core.workers import worker_index
from shardline.vision.catalog import find_model

NO_BEARING_ON_THE_MODEL = {"memory_budget_mb", "disk_budget_mb", "tpu"}


def execute(stage: Stage) -> Model:
    root, settings, records = stage.request.root, stage.request.settings, stage.input(Records)
    tpu, start = find_tpu(settings.train), starting_point(stage)
    weights = start.weights
    find_model(weights.model_name, records.task)

    def build(folder: str) -> Model:
        stage.progress.start("loading TensorFlow", 0)
        from shardline.components.trainer.training import train
        from shardline.vision.runtime import tf

        try:
            with storage.staged(folder) as (local_folder, sync):
                model = train(stage, weights, tpu, local_folder, sync)
        except tf.errors.OpError as error:
            if fault := damage(records.path(root), records.files):
                raise ShardlineError(f"{fault}. Run the pipeline again: Transform will write it anew.") from error
            raise
        return model.model_copy(update={"serving_version": start.serving_version})

    how = settings.train.model_dump(exclude=NO_BEARING_ON_THE_MODEL)
    key = content_key(records.key, weights.model_name, start.identity, settings.preset, how, settings.augment)
    if worker_index() == 0:
        return stage.produce(Model, key, build, resumes=True)
    if model := finished(Model, folder := root.artifact(Model.stage, key))[0]:
        return model
    # The other hosts go through every step too, since each may involve them all, but keep nothing.
    with tempfile.TemporaryDirectory() as scratch:
        storage.copy_folder(storage.join(folder, CHECKPOINTS), storage.join(scratch, CHECKPOINTS))
        return build(scratch).model_copy(update={"key": key})
