"""A segmenter's targets: a detector's, each object's "masks" as packed bits, and the "frames" that place those.

A frame is a [2, 3] matrix from (u, v, 1) in a mask's unit square to (x, y) on the canvas. Augmentation moves only the
frames, so a mask is resampled once, and only if a step learns from it.
"""

from typing import Any, ClassVar

from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.tasks.segmentation.labels import MASKS, STORED_SIDE
from shardline.training.targets.detection import BoxTargets

WORD_BITS = 32
WORDS = STORED_SIDE**2 // WORD_BITS


class MaskTargets(BoxTargets):
    record_features: ClassVar[dict[str, Any]] = BoxTargets.record_features | {
        MASKS: tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True)
    }
    columns = (*BoxTargets.columns, "masks", "frames")

    def _objects(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        objects = super()._objects(record, extent)
        top, left, bottom, right = tf.unstack(objects["boxes"], axis=-1)
        zeros = tf.zeros_like(top)
        frames = tf.reshape(tf.stack([right - left, zeros, left, zeros, bottom - top, top], axis=-1), [-1, 2, 3])
        return objects | {"masks": tf.reshape(tf.io.decode_raw(record[MASKS], tf.int32), [-1, WORDS]), "frames": frames}

    def move(self, targets: Tensors, matrices: tf.Tensor) -> Tensors:
        by_object = matrices[:, None]
        # Sums of products, since an accelerator would round a matrix product to a few digits.
        turned = tf.reduce_sum(by_object[..., :2, None] * targets["frames"][:, :, None], axis=3)
        return super().move(targets, matrices) | {"frames": turned + by_object * [0, 0, 1]}

    def shift(self, objects: Tensors, down_and_across: tf.Tensor) -> Tensors:
        shifts = down_and_across[:, None, ::-1, None] * [0, 0, 1]
        return super().shift(objects, down_and_across) | {"frames": objects["frames"] + shifts}


def covered(masks: tf.Tensor, frames: tf.Tensor, boxes: tf.Tensor, side: int) -> tf.Tensor:
    """[batch, box, side, side]: whether each of [batch, box] masks covers the centre of each cell of its box."""
    centres = (tf.range(side, dtype=tf.float32) + 0.5) / side
    top, left, bottom, right = (corner[..., None, None] for corner in tf.unstack(boxes, axis=-1))
    a, b, x0, c, d, y0 = (
        entry[..., None, None] for row in tf.unstack(frames, axis=2) for entry in tf.unstack(row, axis=2)
    )
    x = left + (right - left) * centres - x0
    y = top + (bottom - top) * centres[:, None] - y0
    scale = tf.math.divide_no_nan(float(STORED_SIDE), a * d - b * c)
    columns = tf.cast(tf.floor((d * x - b * y) * scale), tf.int32)
    rows = tf.cast(tf.floor((a * y - c * x) * scale), tf.int32)
    is_inside = (tf.minimum(rows, columns) >= 0) & (tf.maximum(rows, columns) < STORED_SIDE)
    bits = tf.where(is_inside, rows * STORED_SIDE + columns, 0)
    words = tf.gather(masks, bits // WORD_BITS, batch_dims=2)
    return is_inside & (tf.bitwise.right_shift(words, bits % WORD_BITS) & 1 > 0)
