from shardline.components.manifests import Model, Records
from shardline.components.stage import Stage
from shardline.core.stored import content_key
from shardline.vision.catalog import find_model
from shardline.vision.weights.source import find_weights


def execute(stage: Stage) -> Model:
    settings, records = stage.request.settings, stage.input(Records)
    weights = find_weights(settings.model, stage.progress)
    find_model(weights.model_name, records.task)
    identity = weights.identity()

    def build(folder: str) -> Model:
        stage.progress.start("loading TensorFlow", 0)
        from shardline.components.trainer.training import train

        return train(stage, weights, identity, folder)

    how = settings.train.model_dump(exclude={"memory_budget_mb", "disk_budget_mb"})
    key = content_key(records.key, weights.model_name, identity, settings.preset, how, settings.augment)
    return stage.produce(Model, key, build)
