"""Anchor matching for a whole padded batch, inside the training step.

It gives what Model Garden's AnchorLabeler gives for one unpadded image. Boxes are ymin, xmin, ymax, xmax in pixels.
"""

from typing import NamedTuple

from shardline.models.networks.box_list import IGNORED, PADDING, BoxList, Chunk
from shardline.models.runtime import tf

POSITIVE_IOU = 0.5
NEGATIVE_IOU = 0.4
BOXES_AT_ONCE = 32  # their overlaps with all anchors still fit a processor's cache
BACKGROUND = -1  # in place of an anchor's class, as is IGNORED


def _overlaps(boxes: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """IoU of shape [box, anchor]. The long axis is last, where it vectorises."""
    top, left, bottom, right = tf.split(boxes, 4, axis=-1)
    anchor_top, anchor_left, anchor_bottom, anchor_right = tf.unstack(anchors, axis=-1)
    height = tf.nn.relu(tf.minimum(bottom, anchor_bottom) - tf.maximum(top, anchor_top))
    width = tf.nn.relu(tf.minimum(right, anchor_right) - tf.maximum(left, anchor_left))
    shared = height * width
    areas = (bottom - top) * (right - left) + (anchor_bottom - anchor_top) * (anchor_right - anchor_left)
    return shared / (areas - shared)


class _Matches(NamedTuple):
    """Each is [batch, anchor]. A box is known by its slot."""

    best_iou: tf.Tensor
    best_box: tf.Tensor
    forced_box: tf.Tensor  # that has no nearer anchor; past the last slot where there is none


def match_anchors(anchors: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For every anchor of every image: its class (or BACKGROUND or IGNORED) and the box it should predict."""
    batch = classes.shape[0]
    shape = [batch, anchors.shape[0]]
    listed = BoxList(boxes, classes, classes != PADDING, BOXES_AT_ONCE)
    no_box = listed.slot_count

    def add(matches: _Matches, chunk: Chunk) -> _Matches:
        overlaps = _overlaps(chunk.boxes, anchors)
        iou = tf.math.unsorted_segment_max(overlaps, chunk.images, batch)
        slots = tf.broadcast_to(chunk.slots[:, None], overlaps.shape)  # `where` is several times slower at this
        best_slots = tf.where(overlaps < tf.gather(iou, chunk.images), tf.fill(overlaps.shape, no_box), slots)
        first_best = tf.math.unsorted_segment_min(best_slots, chunk.images, batch)
        # Every real box gets its nearest anchor, however little they overlap. Where two want the same, the first wins.
        nearest = tf.stack([chunk.images, tf.argmax(overlaps, axis=1, output_type=tf.int32)], axis=1)
        forcing_slots = tf.where(chunk.classes >= 0, chunk.slots, no_box)
        return _Matches(
            best_iou=tf.maximum(iou, matches.best_iou),
            best_box=tf.where(iou > matches.best_iou, first_best, matches.best_box),
            forced_box=tf.tensor_scatter_nd_min(matches.forced_box, nearest, forcing_slots),
        )

    matches = listed.fold(add, _Matches(tf.zeros(shape), tf.zeros(shape, tf.int32), tf.fill(shape, no_box)))
    forced = matches.forced_box < no_box
    matched = tf.where(forced, matches.forced_box, matches.best_box)
    unmatched = tf.where(matches.best_iou < NEGATIVE_IOU, BACKGROUND, IGNORED)
    has_box = forced | (matches.best_iou >= POSITIVE_IOU)
    return tf.where(has_box, tf.gather(listed.classes, matched), unmatched), tf.gather(listed.boxes, matched)
