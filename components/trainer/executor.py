"""The Trainer stage."""

from shardline.components.base.stage import Stage
from shardline.components.trainer.model import trained_model
from shardline.components.trainer.teaching import after_teaching
from shardline.store.manifests import TrainerManifest


def execute(stage: Stage) -> TrainerManifest:
    """Train a network on the records, and export it.

    Reads: Transform's records, the initial weights, and the checkpoints of an interrupted attempt. For the preset
        `accurate`, the model that `fast` has trained on the same data. For `small`, the best model of the same data,
        and ExampleGen's unlabelled images.
    Writes: the SavedModel, its best checkpoint and TensorBoard's log; and cached features, outside the artifact.
        For `small`, two more artifacts: the teacher, unless there is one, and the records that it has added to.
    Decides: the model, once for a name; its initial weights, hardware and schedule; and the checkpoint to keep.
    """
    taught = after_teaching(stage)
    model = trained_model(taught)
    stage.reused = taught.reused
    return model
