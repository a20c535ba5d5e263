"""Make one image's detections from those of its tiles. Boxes are ymin, xmin, ymax, xmax in pixels of the image.

The SavedModel has this in its graph, and ONNX and OpenVINO files are traced from it. A TFLite file runs without
TensorFlow, and so has `inference/runtimes/tile_merging.py`: change both alike.
"""

from typing import NamedTuple

from shardline.models.networks.boxes import area
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.models.tiling import (
    DUPLICATE_IOU,
    EDGE_MARGIN,
    JOINING_ROUNDS,
    MOST_CUT_BOXES,
    OUTWARDS,
    SAME_OBJECT_IOU,
    Tiling,
)


class Detections(NamedTuple):
    """`Instances` as tensors, in a tuple that a graph's loop can carry."""

    boxes: tf.Tensor
    scores: tf.Tensor
    classes: tf.Tensor
    windows: tf.Tensor  # the corners of the tile that it was found in

    def take(self, rows: tf.Tensor) -> "Detections":
        return Detections(*(tf.gather(field, rows) for field in self))


def merge(found: Detections, shape: tf.Tensor, tiling: Tiling, most: int) -> Tensors:
    """The serving signature's outputs for an image whose height and width are `shape`."""
    from_tile = _longer_side(found.windows) <= tiling.side
    is_large = _longer_side(found.boxes) > tiling.overlap
    found = found.take(tf.where(from_tile | is_large)[:, 0])  # the whole image is trusted only with large objects
    found = found.take(tf.argsort(found.scores, direction="DESCENDING", stable=True)[: 2 * most])
    boxes = _joined(found, shape, EDGE_MARGIN * tiling.side)
    boxes = tf.clip_by_value(boxes / tf.tile(shape, [2]), 0.0, 1.0)

    # Moving each class to a place of its own keeps the classes from suppressing each other.
    _, class_numbers = tf.unique(found.classes)
    apart = boxes + 2 * tf.cast(class_numbers, tf.float32)[:, None]
    rows = tf.image.non_max_suppression(apart, found.scores, most, DUPLICATE_IOU)
    return {
        "detection_boxes": _padded(tf.gather(boxes, rows), most),
        "detection_scores": _padded(tf.gather(found.scores, rows), most),
        "detection_classes": _padded(tf.gather(found.classes, rows), most),
        "num_detections": tf.size(rows),
    }


def _joined(found: Detections, shape: tf.Tensor, margin: float) -> tf.Tensor:
    """The boxes, with each edge that a tile cut moved out to where another tile sees the object end.

    The parts of one object then have much the same box, and suppression keeps one.
    """
    edges = found.boxes * OUTWARDS
    limits = found.windows * OUTWARDS
    is_inner = limits < tf.pad(shape, [[2, 0]])
    is_cut = is_inner & (edges > limits - margin)
    rows = tf.where(tf.reduce_any(is_cut, axis=1))[:MOST_CUT_BOXES]
    cut = found.take(rows[:, 0])

    # All of shape [cut box, detection, edge].
    sees_further = limits[None] > (cut.windows * OUTWARDS)[:, None]
    can_extend = _same_object(cut, found)[..., None] & sees_further & tf.gather_nd(is_cut, rows)[:, None]
    votes = tf.where(can_extend, found.scores[None, :, None], 0.0)
    # The extra column leaves something to choose from in an image without detections.
    partners = tf.argmax(tf.pad(votes, [[0, 0], [0, 1], [0, 0]]), axis=1)
    partners = tf.where(tf.reduce_any(can_extend, axis=1), partners, rows)

    places = partners * 4 + tf.range(4, dtype=tf.int64)
    for _ in range(JOINING_ROUNDS):
        edges = tf.tensor_scatter_nd_max(edges, rows, tf.gather(tf.reshape(edges, [-1]), places))
    return edges * OUTWARDS


def _same_object(first: Detections, second: Detections) -> tf.Tensor:
    """For every pair: whether they have one class, and agree in the region that both their tiles show."""
    shown = _intersection(first.windows[:, None], second.windows[None])
    first_part = _intersection(first.boxes[:, None], shown)
    second_part = _intersection(second.boxes[None], shown)
    shared = area(_intersection(first_part, second_part))
    union = area(first_part) + area(second_part) - shared
    return (shared > SAME_OBJECT_IOU * union) & tf.equal(first.classes[:, None], second.classes[None])


def _intersection(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.minimum(first * OUTWARDS, second * OUTWARDS) * OUTWARDS


def _longer_side(boxes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(boxes[:, 2:] - boxes[:, :2], axis=1)


def _padded(values: tf.Tensor, rows: int) -> tf.Tensor:
    zeros = tf.zeros([rows, *values.shape[1:]], values.dtype)
    return tf.ensure_shape(tf.concat([values, zeros], axis=0)[:rows], zeros.shape)
