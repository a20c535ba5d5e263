"""Go through the real boxes of a padded batch, a chunk at a time.

A batch has room for the most crowded image of all. The loop here ends with the last real box, so the work follows the
boxes that are there, while every shape stays static.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from shardline.models.runtime import tf
from shardline.training.targets.detection import PADDING

State = TypeVar("State")


class Chunk(NamedTuple):
    """Boxes of any of the batch's images. The last chunk is filled up with empty boxes of the class PADDING."""

    number: tf.Tensor
    slots: tf.Tensor  # each box's place in the flattened batch
    images: tf.Tensor
    boxes: tf.Tensor
    classes: tf.Tensor


class BoxList:
    def __init__(self, boxes: tf.Tensor, classes: tf.Tensor, wanted: tf.Tensor, chunk_size: int) -> None:
        """`boxes` are [batch, box, 4]. Those where `wanted` is true are listed, image by image."""
        batch, self._room = classes.shape
        self.slot_count: int = batch * self._room
        self.chunk_size = min(chunk_size, self.slot_count)
        self.most_chunks = math.ceil(self.slot_count / self.chunk_size)
        self.boxes = tf.reshape(boxes, [-1, 4])  # by slot, as are the classes
        self.classes = tf.reshape(classes, [-1])
        self._listed_so_far = tf.cumsum(tf.cast(tf.reshape(wanted, [-1]), tf.int32))
        self._count = self._listed_so_far[-1]

    def fold(self, add: Callable[[State, Chunk], State], start: State) -> State:
        """Pass a state through `add` with each chunk. No gradient may flow through it."""

        def boxes_remain(number: tf.Tensor, _: State) -> tf.Tensor:
            return number * self.chunk_size < self._count

        def add_chunk(number: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
            return number + 1, add(state, self._chunk(number))

        # One at a time, or the chunks of a crowded image would all be in memory at once.
        end: tuple[tf.Tensor, State] = tf.while_loop(
            boxes_remain, add_chunk, (tf.constant(0), start), parallel_iterations=1
        )
        return end[1]

    def _chunk(self, number: tf.Tensor) -> Chunk:
        ranks = number * self.chunk_size + tf.range(1, self.chunk_size + 1)
        is_real = ranks <= self._count
        slots = tf.where(is_real, tf.searchsorted(self._listed_so_far, ranks), 0)
        return Chunk(
            number=number,
            slots=slots,
            images=slots // self._room,
            boxes=tf.where(is_real[:, None], tf.gather(self.boxes, slots), 0.0),
            classes=tf.where(is_real, tf.gather(self.classes, slots), PADDING),
        )
