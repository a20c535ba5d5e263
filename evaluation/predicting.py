"""Run a model on the images that it has not predicted on before, as a Beam step."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from shardline.core import storage
from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.spool import Spool, selected
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.parallel import beam
from shardline.core.progress import Progress
from shardline.evaluation.cached_backbone import with_cached_backbone
from shardline.inference.examples import predict_examples
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.store.feature_files import FeatureFiles
from shardline.store.predictions import DamagedPredictions, PredictionCache, model_digest, read_file
from shardline.store.root import Root

IMAGES_IN_A_BUNDLE = 500

_model_lock = threading.Lock()  # a worker may be given several bundles at once, and one model uses all its cores


class Predictor:
    """The predictions of a model in a root. Each is made once, and then kept there."""

    def __init__(self, root: Root, model: str, saved_model: str, progress: Progress, feature_budget: int = 0) -> None:
        """`model` is the Trainer's key, and `saved_model` the folder of any copy of its export.

        `feature_budget` is the size in bytes of the root's cache of features. Without one, none are kept or read.
        """
        self._root = root
        self._feature_budget = feature_budget
        digest = model_digest(saved_model)
        self.saved_model = saved_model
        self._step = _Step(saved_model, digest, PredictionCache.of(root, model, digest))
        self._progress = progress
        self._spool: Spool[Instances] = Spool()
        self._positions: dict[str, int] = {}  # in the spool, by the image's MD5. An image's first prediction stays
        self._files_read: set[str] = set()

    def predict(self, examples: Sequence[Example], activity: str) -> Sequence[Instances]:
        """A prediction for each example. `activity` is what the progress calls making the missing ones."""
        self._read_new_files()
        missing = {example.md5: example for example in examples if example.md5 not in self._positions}
        if missing:
            self._make(list(missing.values()), activity)
            self._read_new_files()
            if missing.keys() - self._positions.keys():
                cause = "predictions were deleted or damaged as soon as they were written"
                raise ShardlineError(f"{self._step.cache.folder}: {cause}. Run again.")
        return selected(self._spool, [self._positions[example.md5] for example in examples])

    def _make(self, examples: list[Example], activity: str) -> None:
        step = self._step
        if not beam.on_cluster():
            self._progress.start("loading the model", 0)
            step = replace(step, runtime=self._local_runtime(len(examples)))
        self._progress.start(activity, len(examples))
        unlabelled = [example._replace(instances=Instances()) for example in examples]  # less to send to the workers
        beam.map_bundles("PredictImages", step, _bundles(unlabelled), self._progress)

    def _local_runtime(self, images: int) -> Runtime:
        runtime = self._step.load()
        if not self._feature_budget or runtime.on_gpu:  # which computes features sooner than they are hashed and read
            return runtime
        files = FeatureFiles.of(self._root, self._progress)
        return with_cached_backbone(runtime, files, self._feature_budget, images)

    def _read_new_files(self) -> None:
        for location in self._step.cache.files():
            if location in self._files_read:
                continue
            try:
                by_md5 = read_file(location)
            except DamagedPredictions:
                self._progress.note(f"warning: {location} is damaged, so its images are predicted on again")
                storage.remove(location)
                continue
            self._positions |= {md5: self._spool.add(by_md5[md5]) for md5 in by_md5 if md5 not in self._positions}
            if by_md5:
                self._files_read.add(location)


def predict_without_keeping(runtime: Runtime, examples: Sequence[Example], progress: Progress) -> Sequence[Instances]:
    """A prediction for each example, from a model that need not be in a root."""
    progress.start("scoring", len(examples))
    return Spool(found for bundle in _bundles(examples) for found in _predict_bundle(runtime, bundle, progress))


@dataclass(frozen=True)
class _Step:
    """What a worker does with a bundle. It writes the predictions to the root, so an interrupted step loses few."""

    saved_model: str
    digest: str
    cache: PredictionCache
    runtime: Runtime | None = None  # where the step runs in this process

    def __call__(self, bundle: Sequence[Example], progress: Progress) -> None:
        runtime = self.runtime or self.load()
        with _model_lock:
            predictions = _predict_bundle(runtime, bundle, progress)
        self.cache.add({example.md5: found for example, found in zip(bundle, predictions, strict=True)})

    def load(self) -> SavedModelRuntime:
        with _model_lock:
            return _load_once(self.saved_model, self.digest)


@lru_cache(maxsize=1)
def _load_once(saved_model: str, digest: str) -> SavedModelRuntime:
    runtime = SavedModelRuntime(saved_model)
    if model_digest(saved_model) != digest:  # its predictions would be kept as another model's
        raise bad_input(saved_model, "the model changed while it was being scored", "Run again.")
    return runtime


def _predict_bundle(runtime: Runtime, bundle: Sequence[Example], progress: Progress) -> list[Instances]:
    return [runtime.task.scored_part(prediction) for prediction in predict_examples(runtime, bundle, progress)]


def _bundles(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[start : start + IMAGES_IN_A_BUNDLE] for start in range(0, len(examples), IMAGES_IN_A_BUNDLE)]
