"""Cached features in an accelerator's own memory.

Its host could not send features as fast as the steps take them. So every replica holds them all, a batch names its
rows, and the step looks them up.
"""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from shardline.core.progress import Progress
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.augmentation.operations import make_views
from shardline.training.batch import Batch
from shardline.training.inputs.feature_cache import CachedFeed, FeatureCache
from shardline.training.inputs.frozen_pass import BFLOAT16
from shardline.training.inputs.views import View
from shardline.training.targets import targets_for


@cache
def _column(strategy: tf.distribute.Strategy, name: str, width: int) -> tf.Variable:
    """Each table takes over the variables of the one before it, so that a step that was traced for that one fits it."""
    with strategy.scope():
        return tf.Variable(tf.zeros([0, width], tf.bfloat16), trainable=False, shape=[None, width])


class FeatureTable:
    """It is filled view by view. If time runs out, it has fewer `views` or even `images` than were asked for."""

    def __init__(
        self, cache: FeatureCache, views: int, until: float, strategy: tf.distribute.Strategy, progress: Progress
    ) -> None:
        self._shapes = cache.extractor.shapes
        wanted = cache.images * views
        # Flat rows, since a TPU would pad a last axis of three colours to 128.
        columns = {name: np.empty((wanted, math.prod(shape)), BFLOAT16) for name, shape in self._shapes.items()}
        progress.start("caching features", wanted, "views")
        filled = 0
        while filled < wanted and (filled == 0 or time.monotonic() < until):
            rows = range(filled, min(filled + cache.extractor.batch_size, wanted))
            features = cache.features([View(row % cache.images, row // cache.images) for row in rows])
            for name, column in columns.items():
                column[rows.start : rows.stop] = features[name].reshape(len(rows), -1)
            filled = rows.stop
            progress.advance(len(rows))
        self.images = min(filled, cache.images)
        self.views = filled // self.images
        used = self.images * self.views
        self.columns = {name: _column(strategy, name, column.shape[1]) for name, column in columns.items()}
        for name, column in columns.items():
            self.columns[name].assign(column[:used])

    def empty(self) -> None:
        """Dropping the variables would not free them: TensorFlow keeps what its traced functions refer to."""
        for column in self.columns.values():
            column.assign(tf.zeros([0, column.shape[1]], column.dtype))

    def rows(self, views: list[View]) -> np.ndarray:
        """In 64 bits, since a GPU counts the table's values in the type of the rows."""
        return np.array([view.number * self.images + view.image for view in views], np.int64)

    def look_up(self, rows: tf.Tensor) -> Tensors:
        return {
            name: tf.reshape(tf.gather(tf.convert_to_tensor(column), rows), [rows.shape[0], *self._shapes[name]])
            for name, column in self.columns.items()
        }


@dataclass
class TableFeed(CachedFeed):
    strategy: tf.distribute.Strategy
    table: FeatureTable
    first_batch: int

    def train(self) -> Iterator[Batch]:
        def host_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            batches = tf.data.Dataset.from_generator(
                lambda: map(self._batch, itertools.count(self.first_batch)),
                output_signature=targets_for(self.network).signature(self._batch(self.first_batch)),
            )
            moved = batches.map(self._with_moved_targets, tf.data.AUTOTUNE)
            return moved.prefetch(2 * context.num_replicas_in_sync)

        return iter(self.strategy.distribute_datasets_from_function(host_batches))

    def complete(self, batch: Batch) -> Batch:
        labels = {name: batch[name] for name in ("extents", "targets", "mixing_seed")}
        return labels | {"features": self.table.look_up(batch["rows"])}

    def close(self) -> None:
        self.table.empty()

    def _batch(self, number: int) -> Batch:
        views = self.order.batch(number)
        mixing_seed = np.array([self.order.seed, number], np.int64)
        return self.train_cache.labels(views) | {"rows": self.table.rows(views), "mixing_seed": mixing_seed}

    def _with_moved_targets(self, batch: Batch) -> Batch:
        return targets_for(self.network).pad(make_views(self.network, self.augment, batch), self.most_boxes)
