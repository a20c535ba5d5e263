"""Batches of cached features. Those that are missing are computed in the background, just ahead of the steps."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shardline.models.runtime import tf
from shardline.store.feature_files import Arrays
from shardline.training.augmentation.operations import augment_views, room_for_boxes
from shardline.training.batch import Batch
from shardline.training.inputs.feature_cache import CachedFeed
from shardline.training.inputs.feed import BackboneWork
from shardline.training.inputs.views import View
from shardline.training.targets import targets_for

BATCHES_AHEAD = 4


@dataclass
class FeatureFeed(CachedFeed):
    batch_numbers: range
    is_ready: np.ndarray  # [view number, image]: whether it has a file
    missing_eval_views: int
    computes_until: float  # on the monotonic clock. Later steps make do with the views that there are

    def __post_init__(self) -> None:
        self.extractor = self.train_cache.extractor
        self._traced: Callable[[Batch, tf.Tensor], Batch] | None = None
        self._ready: list[int] = np.flatnonzero(self.is_ready).tolist()
        self._missing_at_first = self.is_ready.size - len(self._ready) + self.missing_eval_views
        self._epoch = 0
        self._thread = ThreadPoolExecutor(1)

    def train(self) -> Iterator[Batch]:
        coming: deque[Future[Batch]] = deque()
        for number in self.batch_numbers:
            coming.append(self._thread.submit(self._batch, number))
            if len(coming) > BATCHES_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()

    def close(self) -> None:
        """It waits for the thread, which must not compute features with a backbone that the next phase is changing."""
        self._thread.shutdown(cancel_futures=True)

    def _features(self, views: list[View]) -> Arrays:
        features = self.train_cache.features(views)
        for view in views:
            if not self.is_ready[view.number, view.image]:
                self.is_ready[view.number, view.image] = True
                self._ready.append(view.number * self.order.images + view.image)
        return features

    @property
    def backbone_work(self) -> BackboneWork:
        done = self.extractor.views
        return BackboneWork(self.extractor.seconds, done, missing=max(self._missing_at_first - done, 0))

    @property
    def seconds_owed(self) -> float:
        missing = self.order.images * self.order.views_in(self._epoch) - len(self._ready)
        seconds = missing * self.extractor.seconds / max(self.extractor.views, 1)
        return max(min(seconds, self.computes_until - time.monotonic()), 0)

    def _batch(self, number: int) -> Batch:
        self._epoch = number * self.order.batch_size // self.order.images
        views = self.order.batch(number)
        if self._ready and time.monotonic() > self.computes_until:
            views = self._ready_in_place_of(views, number)
        batch = self.train_cache.labels(views) | {"features": self._features(views)}
        if self._traced is None:
            signature = [targets_for(self.network).signature(batch), tf.TensorSpec([2], tf.int64)]
            self._traced = tf.function(self._augmented, input_signature=signature, autograph=False)
        return self._traced(batch, tf.constant([self.order.seed, number], tf.int64))

    def _augmented(self, batch: Batch, seed: tf.Tensor) -> Batch:
        augmented = augment_views(self.network, self.augment, batch, seed)
        return targets_for(self.network).pad(augmented, room_for_boxes(self.augment, self.most_boxes))

    def _ready_in_place_of(self, views: list[View], batch_number: int) -> list[View]:
        rng = np.random.default_rng([self.order.seed, batch_number])

        def any_that_is_ready() -> View:
            number, image = divmod(self._ready[rng.integers(len(self._ready))], self.order.images)
            return View(image, number)

        return [view if self.is_ready[view.number, view.image] else any_that_is_ready() for view in views]
