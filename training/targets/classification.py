"""A classifier's targets: the "classes" of the images."""

from typing import Any, ClassVar

from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.targets.targets import Targets

CLASS = "image/class/label"


class ClassTargets(Targets):
    record_features: ClassVar[dict[str, Any]] = {CLASS: tf.io.FixedLenFeature([1], tf.int64)}
    repeat_edges = True

    def parse(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        return {"classes": self._class_indices(record[CLASS])[0]}


class LabelTargets(Targets):
    """A multi-label classifier's: for each class, "labels" is 1 if the image has it."""

    record_features: ClassVar[dict[str, Any]] = {CLASS: tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)}
    repeat_edges = True

    def parse(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        is_named = tf.reduce_any(record[CLASS][:, None] == tf.constant(self.network.class_ids, tf.int64), axis=0)
        return {"labels": tf.cast(is_named, tf.float32)}
