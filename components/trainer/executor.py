import tempfile

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.start import CHECKPOINTS, starting_point
from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.parallel.workers import worker_index
from shardline.core.storage.checksums import damage
from shardline.store.keys import FIRST_REVISION, model_key
from shardline.store.manifests import Model, Records
from shardline.training.accelerator import find_tpu
from shardline.vision.models.catalog import find_model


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

    key = model_key(records.key, weights.model_name, start.identity, settings, FIRST_REVISION)
    if worker_index() == 0:
        return stage.produce(Model, key, build, resumes=True)
    if model := finished(Model, folder := root.artifact(Model.stage, key))[0]:
        return model
    # The other hosts go through every step too, since each may involve them all, but keep nothing.
    with tempfile.TemporaryDirectory() as scratch:
        storage.copy_folder(storage.join(folder, CHECKPOINTS), storage.join(scratch, CHECKPOINTS))
        return build(scratch).model_copy(update={"key": key})
