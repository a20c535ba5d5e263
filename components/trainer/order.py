"""What the Trainer has to train: worked out without TensorFlow, for a run and for each trial of a sweep."""

import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from shardline.components.base.stage import Stage
from shardline.components.trainer.fast_run import weights_of_fast_run
from shardline.components.trainer.key import trainer_key
from shardline.components.trainer.start import Start, starting_point
from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.models.catalog import find_model
from shardline.models.recorded import require_intact
from shardline.store.manifests import DamagedArtifact, Records
from shardline.training.devices.accelerator import find_tpu
from shardline.training.job import Job


@dataclass(frozen=True)
class Order:
    key: str  # of the Trainer's artifact
    start: Start
    tpu: str | None

    def job(self, stage: Stage) -> Job:
        request = stage.request
        job = Job(request.root, stage.input(Records), request.settings, self.start.weights, self.tpu, stage.progress)
        if trained := weights_of_fast_run(stage, self.start.weights):
            return replace(job, weights=trained, follows_fast_run=True)
        return job


def order_of(stage: Stage) -> Order:
    settings = stage.request.settings
    records = stage.input(Records)
    tpu = find_tpu(settings.train)
    start = starting_point(stage)
    entry = find_model(start.weights.model_name, records.task)
    if max(records.image_size) < entry.least_side:
        cause = f"{start.weights.model_name} finds nothing in an input under {entry.least_side} pixels"
        raise bad_input("model.image_size", cause, "Raise it, or choose another model.name.")
    return Order(trainer_key(records, start.weights, start.identity, settings), start, tpu)


def _is_lack_of_memory(error: Exception) -> bool:
    """TensorFlow raises the same error for a full disk."""
    from shardline.models.runtime import tf

    if isinstance(error, tf.errors.ResourceExhaustedError):
        return bool(re.search(r"\bOOM\b|[Oo]ut of memory|failed to allocate", error.message))
    return isinstance(error, MemoryError)


@contextmanager
def training_in(job: Job, folder: str) -> Iterator[tuple[str, Callable[[], None]]]:
    """Load TensorFlow, and give what `storage.staged` gives. The records are checked before and after."""
    job.records.require_intact(job.root)
    job.progress.start("loading TensorFlow", 0)
    importlib.import_module("shardline.models.runtime")
    try:
        with storage.staged(folder) as staged:
            job.progress.start("building the network", 0)
            yield staged
    except Exception as error:
        job.records.require_intact(job.root)  # damage would explain the failure
        if _is_lack_of_memory(error):
            fix = "Lower train.batch_size, model.image_size or train.memory_budget_mb, or give it more memory."
            raise ShardlineError(f"Training ran out of memory. {fix}") from error
        raise
    try:
        job.records.require_intact(job.root)
    except DamagedArtifact:  # no step failed on it, so nobody knows since when they have seen other data
        storage.remove(folder)
        raise
    if job.weights.kind == "shardline":  # the export has read its list of training images
        require_intact(job.weights.location)
