"""A frozen backbone's features for views of one split's images, each computed when it is first asked for.

A view's key comes from the image's pixels, its augmentation and the backbone's weights. Labels, file names, the split
and the schedule are no part of it, so changing them computes nothing again.
"""

import hashlib
import math
import time
from collections.abc import Sequence

import numpy as np

from shardline.core.settings.schema import AugmentSettings
from shardline.store.keys import content_key
from shardline.training.augmentation.operations import make_views
from shardline.training.batch import Batch
from shardline.training.inputs.feature_files import HEADER_BYTES, Arrays, FeatureFiles
from shardline.training.inputs.record_index import RecordIndex
from shardline.training.inputs.records import Inputs
from shardline.training.inputs.views import PLAIN, View
from shardline.vision.networks.network import Network
from shardline.vision.runtime import tf

REVISION = 1  # raise it when a network's `features` or an augmentation comes to give other values
BFLOAT16 = tf.bfloat16.as_numpy_dtype  # half the size of float32 with all of its range. Files hold it as uint16


class Extractor:
    """Turns records into the features of their views."""

    def __init__(self, network: Network, inputs: Inputs, augment: AugmentSettings, batch_size: int) -> None:
        self._network = network
        self._inputs = inputs
        self._augment = augment
        self._batch_size = batch_size
        self._plain_key = _backbone_key(network)
        self._augmented_key = content_key(self._plain_key, augment)
        signature = [tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 2], tf.int64)]
        self._extract = tf.function(self._features, input_signature=signature, autograph=False)
        self.seconds = 0.0
        self.views = 0

    def key(self, image_id: int, number: int) -> str:
        return content_key(self._plain_key if number == PLAIN else self._augmented_key, image_id, number)

    def __call__(self, records: list[bytes], seeds: np.ndarray) -> list[Arrays]:
        """`seeds` holds each record's image id and view number."""
        started = time.perf_counter()
        rows = []
        for part in np.array_split(range(len(records)), math.ceil(len(records) / self._batch_size)):
            features = self._extract(tf.constant([records[index] for index in part]), seeds[part])
            columns = {name: values.numpy().view(np.uint16) for name, values in features.items()}
            rows += [{name: column[place] for name, column in columns.items()} for place in range(len(part))]
        self.seconds += time.perf_counter() - started
        self.views += len(rows)
        return rows

    def _features(self, records: tf.Tensor, seeds: tf.Tensor) -> Batch:
        batch = make_views(self._network, self._augment, self._inputs.decode_batch(records) | {"seed": seeds})
        features = self._network.features(batch["images"])
        return {name: tf.cast(values, tf.bfloat16) for name, values in features.items()}


class FeatureCache:
    def __init__(self, index: RecordIndex, extractor: Extractor, files: FeatureFiles) -> None:
        self.images = len(index)
        self._index = index
        self._extractor = extractor
        self._files = files

    def key(self, view: View) -> str:
        return self._extractor.key(int(self._index.image_ids[view.image]), view.number)

    def has(self, view: View) -> bool:
        return self._files.has(self.key(view))

    def view_bytes(self) -> int:
        """The size of one view's file, measured on the first image."""
        features = self.batch([View(0, PLAIN)])["features"]
        return HEADER_BYTES + sum(values.nbytes for values in features.values())

    def batch(self, views: Sequence[View]) -> Batch:
        """Its "targets" are those of the plain images. Its "seed" names the views, and so says how to move them."""
        rows = self._stored(views)
        if missing := [view for view in views if view not in rows]:
            with self._files.lock(self.key(missing[0])):
                rows |= self._stored(missing)  # by the run that held the lock
                rows |= self._computed_and_stored([view for view in missing if view not in rows])
        features = {name: np.stack([rows[view][name] for view in views]).view(BFLOAT16) for name in rows[views[0]]}
        labels = self._index.labels([view.image for view in views])
        return labels | {"features": features, "seed": self._seeds(views)}

    def _stored(self, views: Sequence[View]) -> dict[View, Arrays]:
        rows = {view: self._files.read(self.key(view)) for view in set(views)}
        return {view: row for view, row in rows.items() if row}

    def _computed_and_stored(self, views: Sequence[View]) -> dict[View, Arrays]:
        if not views:
            return {}
        unique = list(dict.fromkeys(views))
        records = [self._index.record(view.image) for view in unique]
        rows = dict(zip(unique, self._extractor(records, self._seeds(unique)), strict=True))
        for view, row in rows.items():
            self._files.write(self.key(view), row)
        return rows

    def _seeds(self, views: Sequence[View]) -> np.ndarray:
        return np.array([(self._index.image_ids[view.image], view.number) for view in views], np.int64)


def _backbone_key(network: Network) -> str:
    """From the weights' values, so that a model whose backbone stayed frozen shares the features that it came from."""
    digest = hashlib.sha256()
    for variable in network.variables["backbone"]:
        digest.update(variable.numpy().tobytes())
    layout = network.spec.model_dump(include={"architecture", "backbone", "garden_layout", "image_size"})
    return content_key(REVISION, digest.hexdigest(), layout, network.levels_read, network.dtype.name)
