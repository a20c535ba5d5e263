"""RetinaNet's loss. Anchors are matched inside the step, as Model Garden's AnchorLabeler would match them."""

from typing import TYPE_CHECKING, NamedTuple

from shardline.models.networks import boxes as box_ops
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.objectives.box_list import BoxList, Chunk
from shardline.training.objectives.losses import Loss, quality_focal_loss
from shardline.training.targets.detection import IGNORED, PADDING

if TYPE_CHECKING:  # it imports much of Model Garden
    from shardline.models.networks.retinanet import RetinaNet

BOX_LOSS_WEIGHT = 2.0
POSITIVE_IOU = 0.5
NEGATIVE_IOU = 0.4
BOXES_AT_ONCE = 32  # their overlaps with all anchors still fit a processor's cache
BACKGROUND = -1  # in place of an anchor's class, as is IGNORED


def retinanet_loss(network: "RetinaNet", outputs: Tensors, targets: Tensors) -> Loss:
    classes, boxes = match_anchors(network.anchor_boxes, targets["boxes"], targets["classes"])
    positive = tf.cast(classes >= 0, tf.float32)
    found = box_ops.decode(outputs["offsets"], network.anchor_boxes)
    iou, giou = box_ops.iou_and_giou(found, box_ops.corners_first(boxes))
    wanted = tf.one_hot(classes, len(network.class_ids)) * tf.stop_gradient(iou)[..., None]
    focal = quality_focal_loss(wanted, outputs["logits"])
    class_loss = tf.reduce_sum(focal * tf.cast(classes != IGNORED, tf.float32)[..., None])
    box_loss = tf.reduce_sum((1 - giou) * positive)
    return class_loss + BOX_LOSS_WEIGHT * box_loss, tf.reduce_sum(positive)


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
        shared, union = box_ops.intersection_and_union(tf.split(chunk.boxes, 4, axis=-1), tf.unstack(anchors, axis=-1))
        overlaps = shared / union  # [box, anchor]: the long axis is last, where it vectorises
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
