"""The model that `fast` has trained on the same data, from which `accurate` goes on."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.input_size import fast_readings
from shardline.components.trainer.job import expected_recipe, trainer_key
from shardline.core import storage
from shardline.core.settings.schema import Settings
from shardline.core.storage.stored import DamagedFile
from shardline.models.weights.source import Weights
from shardline.store.manifests import MANIFEST, SERVING_FOLDER, Records, TrainerManifest
from shardline.store.root import Root
from shardline.training.job import Job


def after_fast_run(stage: Stage, job: Job) -> Job:
    """With the weights of a finished run that differed in the preset and the image size alone, if there is one."""
    root = job.root
    settings = job.settings
    weights = job.weights
    if settings.preset != "accurate" or settings.train.backbone != "auto" or weights.kind != "file":
        return job
    if not expected_recipe(job.records, weights, settings).heads:
        return job

    for earlier in records_of_the_same_data(root, job.records):
        for read, fast in product(fast_readings(earlier, weights.model_name), _fast_settings(settings)):
            key = trainer_key(read, weights, weights.identity, fast)
            model, _ = finished(TrainerManifest, root.artifact(TrainerManifest.stage, key))
            if model:
                stage.use(model.path(root))
                location = storage.local_copy(model.path(root, SERVING_FOLDER))
                trained = Weights("shardline", weights.model_name, location, "the fast run on this data")
                return replace(job, weights=trained, follows_fast_run=True)
    return job


def _fast_settings(settings: Settings) -> list[Settings]:
    """A schedule's length is often given for the long run only."""
    unlimited = settings.train.model_copy(update=dict.fromkeys(["steps", "epochs", "max_minutes"]))
    return [settings.model_copy(update={"preset": "fast", "train": train}) for train in (unlimited, settings.train)]


def records_of_the_same_data(root: Root, records: Records) -> list[Records]:
    """The largest images first."""
    found = []
    for key in storage.children(storage.join(root.location, Records.stage)):
        with suppress(OSError, DamagedFile):
            other = Records.read(root.artifact(Records.stage, key, MANIFEST))
            if other.fingerprint and other.fingerprint == records.fingerprint:
                found.append(other)
    return sorted(found, key=lambda other: other.image_size, reverse=True)
