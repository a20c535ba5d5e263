"""A frozen backbone's features for views of one split's images, each computed when it is first asked for.

A view's key comes from the image's pixels, its augmentation and the backbone's weights. Labels, file names, the split
and the schedule are no part of it, so changing them computes nothing again.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.store.feature_files import HEADER_BYTES, Arrays, FeatureFiles
from shardline.store.keys import content_key
from shardline.training.augmentation.operations import make_views
from shardline.training.batch import Batch
from shardline.training.inputs.feed import Feed
from shardline.training.inputs.frozen_pass import BFLOAT16, FrozenPass
from shardline.training.inputs.record_index import RecordIndex
from shardline.training.inputs.records import Inputs
from shardline.training.inputs.views import PLAIN, View, ViewOrder

REVISION = 2  # raise it when an augmentation comes to give other values


class Extractor:
    """Turns records into the features of their views."""

    def __init__(
        self,
        network: Network,
        inputs: Inputs,
        augment: AugmentSettings,
        batch_size: int,
        accelerators: tf.distribute.Strategy | None = None,
        frozen_pass: FrozenPass | None = None,
    ) -> None:
        """With `accelerators`, each of them takes an equal part of a batch. A `frozen_pass` replaces TensorFlow's."""
        self._frozen_pass = frozen_pass
        self._network = network
        self._inputs = inputs
        self._augment = augment
        self._accelerators = accelerators
        self.batch_size = batch_size
        self._plain_key = content_key(REVISION, network.features_digest())
        self._augmented_key = content_key(self._plain_key, augment)
        signature = [tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 2], tf.int64)]
        self._make_views = tf.function(self._views, input_signature=signature, autograph=False)
        self._extract = tf.function(self._features, input_signature=signature, autograph=False)
        self.shapes = network.feature_shapes()  # of one view
        self.seconds = 0.0
        self.views = 0

    def trace(self) -> None:
        """Call it where views are missing, so that the thread that computes them can start at once."""
        if self._frozen_pass:
            self._frozen_pass.trace()
        else:
            self._extract.get_concrete_function()

    @property
    def view_bytes(self) -> int:
        """The size of one view's file."""
        values = sum(math.prod(shape) for shape in self.shapes.values())
        return HEADER_BYTES + values * int(tf.bfloat16.size)

    def key(self, image_id: int, number: int) -> str:
        return content_key(self._plain_key if number == PLAIN else self._augmented_key, image_id, number)

    def __call__(self, records: list[bytes], seeds: np.ndarray) -> list[Arrays]:
        """`seeds` holds each record's image id and view number."""
        started = time.perf_counter()
        rows = []
        for part in np.array_split(range(len(records)), math.ceil(len(records) / self.batch_size)):
            features = self._in_bfloat16(tf.constant([records[index] for index in part]), seeds[part])
            columns = {name: values.view(np.uint16) for name, values in features.items()}  # files have no bfloat16
            rows += [{name: column[place] for name, column in columns.items()} for place in range(len(part))]
        self.seconds += time.perf_counter() - started
        self.views += len(rows)
        return rows

    def _in_bfloat16(self, records: tf.Tensor, seeds: np.ndarray) -> Arrays:
        if self._frozen_pass:
            return self._frozen_pass(self._make_views(records, seeds).numpy())
        return {name: values.numpy() for name, values in self._extract(records, seeds).items()}

    def _views(self, records: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        return make_views(self._network, self._augment, self._inputs.decode_batch(records) | {"seed": seeds})["images"]

    def _features(self, records: tf.Tensor, seeds: tf.Tensor) -> Batch:
        images = self._views(records, seeds)
        if self._accelerators:
            return self._on_accelerators(self._accelerators, images)
        return self._through_backbone(images)

    def _through_backbone(self, images: tf.Tensor) -> Batch:
        return {name: tf.cast(values, tf.bfloat16) for name, values in self._network.features(images).items()}

    def _on_accelerators(self, strategy: tf.distribute.Strategy, images: tf.Tensor) -> Batch:
        """A short batch is filled up, since each new shape would be compiled anew."""
        count = tf.shape(images)[0]
        filled = tf.pad(images, [[0, self.batch_size - count], [0, 0], [0, 0], [0, 0]])
        parts = tf.split(tf.ensure_shape(filled, [self.batch_size, *images.shape[1:]]), strategy.num_replicas_in_sync)
        shared = strategy.experimental_distribute_values_from_function(lambda own: parts[own.replica_id_in_sync_group])
        results = strategy.experimental_local_results(strategy.run(self._through_backbone, [shared]))
        return {name: tf.concat([result[name] for result in results], axis=0)[:count] for name in results[0]}


class FeatureCache:
    def __init__(self, index: RecordIndex, extractor: Extractor, files: FeatureFiles) -> None:
        self.images = len(index)
        self._index = index
        self.extractor = extractor
        self._files = files

    def key(self, view: View) -> str:
        return self.extractor.key(int(self._index.image_ids[view.image]), view.number)

    def keys(self, views: int) -> Iterator[str]:
        """Those of so many views of every image, view by view."""
        for number in range(views):
            for image in range(self.images):
                yield self.key(View(image, number))

    def has(self, view: View) -> bool:
        return self._files.has(self.key(view))

    def labels(self, views: Sequence[View]) -> Batch:
        """Its "targets" are those of the plain images. Its "seed" names the views, and so says how to move them."""
        return self._index.labels([view.image for view in views]) | {"seed": self._seeds(views)}

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        """The plain images, without targets. The last batch is filled up from the start, to keep its shape."""
        for start in range(0, self.images, batch_size):
            views = [View(image % self.images, PLAIN) for image in range(start, start + batch_size)]
            yield {"features": self.features(views), "extents": self.labels(views)["extents"]}

    def features(self, views: Sequence[View]) -> Arrays:
        rows = self._stored(views)
        if missing := [view for view in views if view not in rows]:
            # Not the first missing one, which changes while another run is storing this batch.
            with self._files.lock(self.key(views[0])):
                rows |= self._stored(missing)  # by the run that held the lock
                rows |= self._computed_and_stored([view for view in missing if view not in rows])
        return {name: np.stack([rows[view][name] for view in views]).view(BFLOAT16) for name in rows[views[0]]}

    def _stored(self, views: Sequence[View]) -> dict[View, Arrays]:
        rows = {view: self._files.read(self.key(view)) for view in set(views)}
        return {view: row for view, row in rows.items() if row}

    def _computed_and_stored(self, views: Sequence[View]) -> dict[View, Arrays]:
        if not views:
            return {}
        unique = list(dict.fromkeys(views))
        records = [self._index.record(view.image) for view in unique]
        rows = dict(zip(unique, self.extractor(records, self._seeds(unique)), strict=True))
        for view, row in rows.items():
            self._files.write(self.key(view), row)
        return rows

    def _seeds(self, views: Sequence[View]) -> np.ndarray:
        return np.array([(self._index.image_ids[view.image], view.number) for view in views], np.int64)


@dataclass
class CachedFeed(Feed):
    """What the feeds of cached features share, wherever the steps read them from."""

    network: Network
    augment: AugmentSettings
    train_cache: FeatureCache
    eval_cache: FeatureCache
    most_boxes: int
    eval_batch_size: int
    order: ViewOrder  # of one replica's batches

    def eval(self) -> Iterator[Batch]:
        return self.eval_cache.in_order(self.eval_batch_size)
