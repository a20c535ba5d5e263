"""What a task says about its targets. The defaults suit those that have one shape and no place in the image."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf
from shardline.training.batch import Batch

LookUp = Callable[[list[int]], Tensors]  # from the places of some images to their batch of targets


@dataclass(frozen=True)
class Targets(ABC):
    record_features: ClassVar[dict[str, Any]]
    repeat_edges: ClassVar[bool]  # what augmentation uncovers is filled from the image's edge instead of with grey

    network: Network

    @abstractmethod
    def parse(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        """One record's targets. `extent` is the image's height and width on the canvas."""

    def move(self, targets: Tensors, matrices: tf.Tensor) -> Tensors:
        """A batch's targets after its images were warped."""
        return targets

    def in_batches(self, examples: tf.data.Dataset, size: int, drop_remainder: bool = True) -> tf.data.Dataset:
        return examples.batch(size, drop_remainder=drop_remainder)

    def signature(self, batch: Batch) -> Batch:
        """That of all batches like this one."""
        signature: Batch = tf.nest.map_structure(lambda values: tf.TensorSpec(values.shape, values.dtype), batch)
        return signature

    def pad(self, batch: Batch, room: int) -> Batch:
        """To a static shape, with room for so many objects in each image."""
        return batch

    def in_memory(self, batches: Iterable[dict[str, np.ndarray]]) -> LookUp:
        """Keep the targets of a whole split."""
        columns = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)
        return lambda images: {name: column[images] for name, column in columns.items()}

    def _class_indices(self, class_ids: tf.Tensor) -> tf.Tensor:
        """Label-map ids, which may have gaps, as positions among the network's outputs."""
        return tf.searchsorted(tf.constant(self.network.class_ids, tf.int64), class_ids)
