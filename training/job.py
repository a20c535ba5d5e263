"""What the Trainer is given. No TensorFlow here: a stage imports that only once it knows that there is work to do."""

from dataclasses import dataclass

from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.weights.source import Weights
from shardline.store.manifests import Records
from shardline.store.root import Root

CHECKPOINTS = "checkpoints"  # the folder in its artifact


@dataclass(frozen=True)
class Job:
    root: Root
    records: Records
    settings: Settings
    weights: Weights
    tpu: str | None
    progress: Progress
    key: str = ""  # of its artifact
    serving_version: int | None = None  # that the weights are those of
    follows_fast_run: bool = False  # the weights are what `fast` made of the same data, so the heads are trained
