"""Batches of cached features. Those that are missing are computed in the background, just ahead of the steps."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shardline.core.settings.schema import AugmentSettings
from shardline.training.augmentation.operations import augment_views
from shardline.training.batch import Batch
from shardline.training.inputs.feature_cache import Extractor, FeatureCache
from shardline.training.inputs.feed import Feed
from shardline.training.inputs.views import PLAIN, View, ViewOrder
from shardline.vision.networks.network import Network
from shardline.vision.runtime import tf

BATCHES_AHEAD = 4


@dataclass
class FeatureFeed(Feed):
    network: Network
    augment: AugmentSettings
    extractor: Extractor
    train_cache: FeatureCache
    eval_cache: FeatureCache
    order: ViewOrder
    batch_numbers: range
    eval_batch_size: int
    computes_until: float  # on the monotonic clock. Later steps make do with the views that there are

    def __post_init__(self) -> None:
        self._augmented = tf.function(lambda batch, seed: augment_views(self.network, self.augment, batch, seed))
        every_view = [View(image, number) for number in range(self.order.views) for image in range(self.order.images)]
        self._ready = [view for view in every_view if self.train_cache.has(view)]
        self._is_ready = set(self._ready)
        self._epoch = 0

    def train(self) -> Generator[Batch, None, None]:
        # Closing waits for the thread: it must not compute features with a backbone that the next phase is changing.
        thread = ThreadPoolExecutor(1)
        coming: deque[Future[Batch]] = deque()
        try:
            for number in self.batch_numbers:
                coming.append(thread.submit(self._batch, number))
                if len(coming) > BATCHES_AHEAD:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()
        finally:
            thread.shutdown(cancel_futures=True)

    def eval(self) -> Iterator[Batch]:
        images = self.eval_cache.images
        for start in range(0, images, self.eval_batch_size):
            views = [View(image % images, PLAIN) for image in range(start, start + self.eval_batch_size)]
            yield self.eval_cache.batch(views)

    @property
    def seconds_on_features(self) -> float:
        return self.extractor.seconds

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
        batch = self.train_cache.batch(views)
        self._ready += set(views) - self._is_ready
        self._is_ready.update(views)
        augmented: Batch = self._augmented(batch, tf.constant([self.order.seed, number], tf.int64))
        return augmented

    def _ready_in_place_of(self, views: list[View], number: int) -> list[View]:
        rng = np.random.default_rng([self.order.seed, number])
        return [view if view in self._is_ready else self._ready[rng.integers(len(self._ready))] for view in views]
