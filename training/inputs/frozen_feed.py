"""Batches of images for a frozen backbone whose features are not cached. OpenVINO computes them inside the step."""

from dataclasses import dataclass

import numpy as np

from shardline.models.runtime import tf
from shardline.training.batch import Batch
from shardline.training.inputs.feed import ImageFeed
from shardline.training.inputs.frozen_pass import FrozenPass


@dataclass
class FrozenFeed(ImageFeed):
    frozen_pass: FrozenPass
    shapes: dict[str, list[int]]  # of one image's features

    def __post_init__(self) -> None:
        self.frozen_pass.trace()  # it cannot be done from inside the step

    def complete(self, batch: Batch) -> Batch:
        images = batch["images"]
        columns = tf.numpy_function(self._in_order, [images], [tf.bfloat16] * len(self.shapes))
        features = {
            name: tf.ensure_shape(column, [images.shape[0], *shape])
            for (name, shape), column in zip(self.shapes.items(), columns, strict=True)
        }
        return batch | {"features": features}

    def _in_order(self, images: np.ndarray) -> list[np.ndarray]:
        features = self.frozen_pass(images)
        return [features[name] for name in self.shapes]
