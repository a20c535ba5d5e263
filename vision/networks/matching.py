"""Anchor matching for a whole padded batch, inside the training step.

It gives what Model Garden's AnchorLabeler gives for one unpadded image. Boxes are ymin, xmin, ymax, xmax in pixels.
"""

from shardline.vision.runtime import tf

POSITIVE_IOU = 0.5
NEGATIVE_IOU = 0.4
BOXES_AT_ONCE = 64  # bounds the memory that crowded images take
PADDING = -1  # in place of a box's class: there is no box
IGNORED = -2  # in place of a box's class: it is neither object nor background
BACKGROUND = -1  # in place of an anchor's class, as is IGNORED


def _overlaps(boxes: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """IoU of shape [batch, box, anchor]. The long axis is last, where it vectorises."""
    top, left, bottom, right = tf.split(boxes, 4, axis=-1)
    anchor_top, anchor_left, anchor_bottom, anchor_right = tf.unstack(anchors, axis=-1)
    height = tf.nn.relu(tf.minimum(bottom, anchor_bottom) - tf.maximum(top, anchor_top))
    width = tf.nn.relu(tf.minimum(right, anchor_right) - tf.maximum(left, anchor_left))
    shared = height * width
    areas = (bottom - top) * (right - left) + (anchor_bottom - anchor_top) * (anchor_right - anchor_left)
    return shared / (areas - shared)


def match_anchors(anchors: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For every anchor of every image: its class (or BACKGROUND or IGNORED) and the box it should predict."""
    batch, box_count = classes.shape
    anchor_count = anchors.shape[0]
    boxes = tf.where((classes == PADDING)[..., None], 0.0, boxes)
    best_iou = tf.fill([batch, anchor_count], -1.0)
    best_box = tf.zeros([batch, anchor_count], tf.int32)
    nearest_anchors = []
    for start in range(0, box_count, BOXES_AT_ONCE):
        with tf.control_dependencies([best_iou]):
            overlaps = _overlaps(boxes[:, start : start + BOXES_AT_ONCE], anchors)
        iou = tf.reduce_max(overlaps, axis=1)
        best_box = tf.where(iou > best_iou, tf.argmax(overlaps, axis=1, output_type=tf.int32) + start, best_box)
        best_iou = tf.maximum(iou, best_iou)
        nearest_anchors.append(tf.argmax(overlaps, axis=2, output_type=tf.int32))

    # Every real box gets its nearest anchor, however little they overlap. Where two want the same, the first wins.
    slots = tf.concat(nearest_anchors, axis=1) + tf.range(batch)[:, None] * anchor_count
    box_numbers = tf.where(classes >= 0, tf.range(box_count), box_count)
    forced_box = tf.reshape(
        tf.math.unsorted_segment_min(box_numbers, slots, batch * anchor_count), [batch, anchor_count]
    )
    forced = forced_box < box_count

    matched = tf.where(forced, forced_box, best_box)
    unmatched = tf.where(best_iou < NEGATIVE_IOU, BACKGROUND, IGNORED)
    anchor_classes = tf.where(forced | (best_iou >= POSITIVE_IOU), tf.gather(classes, matched, batch_dims=1), unmatched)
    return anchor_classes, tf.gather(boxes, matched, batch_dims=1)
