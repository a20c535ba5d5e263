"""How a cell gives its distances to a box's top, left, bottom and right edge."""

import numpy as np

from shardline.core.images import Size
from shardline.models.networks.boxes import MAX_LOG_GROWTH
from shardline.models.runtime import tf

INITIAL_DISTANCE = 2.0  # cells
LEAST_DISTANCE = -0.5  # cells. The centre of the nearest cell may lie outside a small box
INITIAL_BIN_RATIO = 2 / 3  # of each bin's weight to the one before, which gives about the initial distance
COARSEST_STRIDE = 32


class Distances:
    """As logarithms."""

    initial_values = np.zeros(1)  # for one edge

    @property
    def channels(self) -> int:
        return 4 * len(self.initial_values)

    def in_cells(self, values: tf.Tensor) -> tf.Tensor:
        """From [batch, cell, channels] to [batch, cell, 4]."""
        growth = tf.exp(tf.minimum(values, MAX_LOG_GROWTH))
        return growth * (INITIAL_DISTANCE - LEAST_DISTANCE) + LEAST_DISTANCE


class Bins(Distances):
    """Each as the mean of a distribution, which gives tighter boxes in as many steps."""

    def __init__(self, count: int, image_size: Size) -> None:
        self.initial_values = np.arange(count) * np.log(INITIAL_BIN_RATIO)
        # A cell wide, unless the coarsest level would then not reach the edges of a box that fills the image.
        self._width = max(1.0, max(image_size) / 2 / COARSEST_STRIDE / (count - 2))
        self._places = (LEAST_DISTANCE + self._width * np.arange(count)).astype(np.float32)

    def in_cells(self, values: tf.Tensor) -> tf.Tensor:
        logits = tf.reshape(values, [-1, values.shape[1], 4, len(self._places)])
        return tf.reduce_sum(tf.nn.softmax(logits) * self._places, axis=-1)

    def weights_for(self, distances: tf.Tensor) -> tf.Tensor:
        """With a new last axis: the narrowest distribution with that mean, which is on the two nearest bins."""
        within = tf.clip_by_value(distances, self._places[0], self._places[-1])
        return tf.nn.relu(1 - tf.abs(within[..., None] - self._places) / self._width)
