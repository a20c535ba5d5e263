import tempfile

from shardline.components.manifests import MANIFEST, Model, Records
from shardline.components.stage import Stage
from shardline.components.trainer.accelerator import find_tpu
from shardline.core import storage
from shardline.core.stored import content_key
from shardline.core.workers import worker_index
from shardline.vision.catalog import find_model
from shardline.vision.weights.source import find_weights

NO_BEARING_ON_THE_MODEL = {"memory_budget_mb", "disk_budget_mb", "tpu"}


def execute(stage: Stage) -> Model:
    settings, records = stage.request.settings, stage.input(Records)
    tpu, weights = find_tpu(settings.train), find_weights(settings.model, stage.progress)
    find_model(weights.model_name, records.task)

    def build(folder: str) -> Model:
        stage.progress.start("loading TensorFlow", 0)
        from shardline.components.trainer.training import train

        with storage.staged(folder) as (local_folder, sync):
            return train(stage, weights, tpu, local_folder, sync)

    how = settings.train.model_dump(exclude=NO_BEARING_ON_THE_MODEL)
    key = content_key(records.key, weights.model_name, weights.identity, settings.preset, how, settings.augment)
    if worker_index() == 0:
        return stage.produce(Model, key, build)
    # The other hosts go through every step too, since each may involve them all, but keep nothing.
    with tempfile.TemporaryDirectory() as scratch:
        finished = Model.read_if_there(stage.request.root.artifact(Model.stage, key, MANIFEST))
        return finished or build(scratch).model_copy(update={"key": key})
