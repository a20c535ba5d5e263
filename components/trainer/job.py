"""What the Trainer has to train: worked out without TensorFlow, for a run and for each trial of a sweep."""

import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shardline.components.base.stage import Stage
from shardline.components.trainer.default_model import with_model_chosen
from shardline.components.trainer.input_size import as_read_by
from shardline.components.trainer.start import follows_serving, with_serving_resolved
from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.settings.schema import Settings
from shardline.models.architectures import ARCHITECTURES, Recipe, trained_as
from shardline.models.catalog import find_model
from shardline.models.recorded import require_intact
from shardline.models.weights.source import Weights, find_weights
from shardline.store.keys import content_key, model_key
from shardline.store.manifests import DamagedArtifact, Records
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.expected import expected_hardware
from shardline.training.devices.program_cache import use_program_cache
from shardline.training.job import Job
from shardline.training.plan import is_end_to_end


def job_for(stage: Stage) -> Job:
    request = stage.request
    records = stage.input(Records)
    tpu = find_tpu(request.settings.train)
    use_program_cache(request.root, request.settings.train)
    resolved, version = with_serving_resolved(request, stage.progress)
    if version:
        stage.use(resolved.model.weights)
    model = with_model_chosen(resolved.model, request, records, stage.progress)
    records = as_read_by(model, records)
    weights = find_weights(model, stage.progress)
    least_side = find_model(weights.model_name, records.task).least_side
    if max(records.image_size) < least_side:
        cause = f"{weights.model_name} finds nothing in an input under {least_side} pixels"
        raise bad_input("model.image_size", cause, "Raise it, or choose another model.name.")
    # Which version it is stays out of the key, or each one that is published would cause another training.
    identity = f"serving {request.name}" if follows_serving(request) else weights.identity
    key = trainer_key(records, weights, identity, request.settings)
    return Job(request.root, records, request.settings, weights, tpu, stage.progress, key, version)


def expected_recipe(records: Records, weights: Weights, settings: Settings) -> Recipe:
    end_to_end = is_end_to_end(settings, expected_hardware(settings.train))
    architecture = find_model(weights.model_name, records.task).architecture
    return ARCHITECTURES[trained_as(architecture, bool(records.teacher), end_to_end)].recipe


def trainer_key(records: Records, weights: Weights, identity: str, settings: Settings) -> str:
    """`identity` stands for the weights."""
    recipe = expected_recipe(records, weights, settings)
    return model_key(content_key(records.key, records.image_size), weights.model_name, identity, settings, recipe)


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
