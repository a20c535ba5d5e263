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
