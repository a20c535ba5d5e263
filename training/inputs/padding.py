"""Images have different numbers of boxes, and a step has one shape.

Boxes are kept as they are, and augmented in batches as wide as their own most crowded image. Only on its way into the
step is a batch padded to the most crowded image of all, and the losses pass over that padding.
"""

import numpy as np

from shardline.models.networks.box_list import PADDING
from shardline.models.runtime import tf
from shardline.training.batch import Batch


def has_boxes(batch: Batch) -> bool:
    return "boxes" in batch["targets"]


def in_batches(examples: tf.data.Dataset, size: int, drop_remainder: bool = True) -> tf.data.Dataset:
    """Each is padded to its own most crowded image."""
    if not has_boxes(examples.element_spec):
        return examples.batch(size, drop_remainder=drop_remainder)
    fillers = tf.nest.map_structure(lambda spec: tf.zeros([], spec.dtype), examples.element_spec)
    fillers["targets"]["classes"] = PADDING
    return examples.padded_batch(size, padding_values=fillers, drop_remainder=drop_remainder)


def with_room(batch: Batch, room: int) -> Batch:
    """With a static shape that has room for so many boxes in each image."""
    if not has_boxes(batch):
        return batch
    targets = batch["targets"]
    images = batch["extents"].shape[0]
    missing = room - tf.shape(targets["classes"])[1]
    boxes = tf.pad(targets["boxes"], [[0, 0], [0, missing], [0, 0]])
    classes = tf.pad(targets["classes"], [[0, 0], [0, missing]], constant_values=PADDING)
    padded = {"boxes": tf.ensure_shape(boxes, [images, room, 4]), "classes": tf.ensure_shape(classes, [images, room])}
    return batch | {"targets": targets | padded}


def signature_of(batch: Batch) -> Batch:
    """That of all batches like this one, however many boxes they have."""
    signature: Batch = tf.nest.map_structure(lambda values: tf.TensorSpec(values.shape, values.dtype), batch)
    if has_boxes(batch):
        images = len(batch["extents"])
        signature["targets"]["boxes"] = tf.TensorSpec([images, None, 4], tf.float32)
        signature["targets"]["classes"] = tf.TensorSpec([images, None], tf.int32)
    return signature


def unpadded(batch: Batch) -> Batch:
    """With the arguments of `PackedBoxes` as its targets. Those of several batches can be joined end to end."""
    boxes = batch["targets"]["boxes"]
    classes = batch["targets"]["classes"]
    is_real = classes != PADDING
    return batch | {"targets": {"boxes": boxes[is_real], "classes": classes[is_real], "counts": is_real.sum(axis=1)}}


class PackedBoxes:
    """The boxes of many images, end to end."""

    def __init__(self, boxes: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> None:
        self._boxes = boxes
        self._classes = classes
        self._counts = counts
        self._starts = np.cumsum(counts) - counts

    def targets(self, images: list[int]) -> Batch:
        """Padded to the most crowded of these images."""
        counts = self._counts[images]
        places = np.arange(max(counts.max(), 1))
        is_real = places < counts[:, None]
        rows = (self._starts[images, None] + places)[is_real]
        boxes = np.zeros((*is_real.shape, 4), np.float32)
        classes = np.full(is_real.shape, PADDING, np.int32)
        boxes[is_real] = self._boxes[rows]
        classes[is_real] = self._classes[rows]
        return {"boxes": boxes, "classes": classes}
