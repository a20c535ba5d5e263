"""What the Trainer has to train: worked out without TensorFlow, for a run and for each trial of a sweep."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from shardline.components.base.stage import Stage
from shardline.components.trainer.fast_run import weights_of_fast_run
from shardline.components.trainer.start import Start, starting_point
from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.storage.checksums import damage
from shardline.store.keys import model_key
from shardline.store.manifests import Records
from shardline.training.accelerator import find_tpu
from shardline.training.job import Job
from shardline.vision.models.catalog import find_model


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
    key = model_key(records.key, start.weights.model_name, start.identity, settings, entry.recipe.revision)
    return Order(key, start, tpu)


@contextmanager
def training_in(job: Job, folder: str) -> Iterator[tuple[str, Callable[[], None]]]:
    """Load TensorFlow, and give what `storage.staged` gives. A failure that damaged records caused is explained."""
    job.progress.start("loading TensorFlow", 0)
    from shardline.vision.runtime import tf

    try:
        with storage.staged(folder) as staged:
            job.progress.start("building the network", 0)
            yield staged
    except tf.errors.OpError as error:
        if fault := damage(job.records.path(job.root), job.records.files):
            raise ShardlineError(f"{fault}. Run the pipeline again: Transform will write it anew.") from error
        raise
