"""DETR's loss: each true box is learned by one query, and the other queries learn that they found nothing.

Boxes here are shares of the canvas.
"""

import math

from shardline.models.networks import boxes as box_ops
from shardline.models.networks.detector import Detector
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.objectives.losses import Loss, quality_focal_loss
from shardline.training.targets.detection import IGNORED, PADDING

UNMATCHED = -1
BOXES_IN_A_USUAL_IMAGE = 32  # an image with more is matched by itself, so that the others need no room for them
SCORE_COST = 2.0
L1_WEIGHT = 5.0  # in the matching and in the loss
GIOU_WEIGHT = 2.0
LEAST_IGNORED_SHARE = 0.5  # a query with this much of its box inside an ignored one is not taught to be background


def detr_loss(network: Detector, outputs: Tensors, targets: Tensors) -> Loss:
    found = network.boxes(outputs) / network.canvas
    return set_loss(found, outputs["logits"], targets["boxes"] / network.canvas, targets["classes"])


def set_loss(found: tf.Tensor, logits: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> Loss:
    """The summed loss, and the number of matched boxes. `boxes` and `classes` are the padded truth."""
    chosen, ignored = _assign(tf.stop_gradient(found), tf.stop_gradient(logits), boxes, classes)
    matched = chosen != UNMATCHED
    chosen = tf.maximum(chosen, 0)
    ious, box_losses = _compare(found, tf.gather(boxes, chosen, batch_dims=1))

    quality = tf.where(matched, tf.stop_gradient(ious), 0.0)
    wanted = tf.one_hot(tf.gather(classes, chosen, batch_dims=1), logits.shape[-1]) * quality[..., None]
    errors = quality_focal_loss(wanted, logits)
    counts = matched | ~ignored

    losses = tf.where(counts, tf.reduce_sum(errors, axis=-1), 0.0) + tf.where(matched, box_losses, 0.0)
    return tf.reduce_sum(losses), tf.reduce_sum(tf.cast(matched, tf.float32))


def _assign(found: tf.Tensor, logits: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each query's box or UNMATCHED, and whether it lies in an ignored box."""
    usual = BOXES_IN_A_USUAL_IMAGE
    chosen, ignored = _assign_together(found, logits, boxes[:, :usual], classes[:, :usual])
    if classes.shape[1] <= usual:
        return chosen, ignored

    def assign_next(crowded: tf.Tensor, chosen: tf.Tensor, ignored: tf.Tensor) -> tuple[tf.Tensor, ...]:
        image = tf.argmax(tf.cast(crowded, tf.int32), output_type=tf.int32)
        alone = [tf.gather(values, image[None]) for values in (found, logits, boxes, classes)]
        own_chosen, own_ignored = _assign_together(*alone)
        is_it = tf.range(classes.shape[0]) == image
        chosen = tf.where(is_it[:, None], own_chosen, chosen)
        ignored = tf.where(is_it[:, None], own_ignored, ignored)
        return crowded & ~is_it, chosen, ignored

    start = (tf.reduce_any(classes[:, usual:] != PADDING, axis=1), chosen, ignored)
    _, chosen, ignored = tf.while_loop(lambda crowded, *_: tf.reduce_any(crowded), assign_next, start)
    return chosen, ignored


def _assign_together(
    found: tf.Tensor, logits: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    return match(_costs(found, logits, boxes, classes)), _in_ignored_boxes(found, boxes, classes)


def match(costs: tf.Tensor) -> tf.Tensor:
    """For costs of shape [batch, query, box], each query's box or UNMATCHED. An infinite cost forbids a pair.

    The cheapest pairs go first. Each round joins every query and box that are each other's best choice, so a few
    rounds do. The Hungarian method can find a lower sum where boxes compete for a query, but takes many more steps.
    """
    batch, queries, boxes = costs.shape

    def pairs_remain(costs: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(costs < math.inf)

    def join(costs: tf.Tensor, chosen: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        best_box = tf.argmin(costs, axis=2, output_type=tf.int32)
        best_query = tf.argmin(costs, axis=1, output_type=tf.int32)
        mutual = (best_box[:, :, None] == tf.range(boxes)) & (best_query[:, None] == tf.range(queries)[:, None])
        pairs = mutual & (costs < math.inf)
        joined = tf.reduce_any(pairs, axis=2)
        taken = joined[:, :, None] | tf.reduce_any(pairs, axis=1, keepdims=True)
        return tf.where(taken, math.inf, costs), tf.where(joined, best_box, chosen)

    start = (costs, tf.fill([batch, queries], UNMATCHED))
    _, chosen = tf.while_loop(pairs_remain, join, start, maximum_iterations=min(queries, boxes))
    return chosen


def _costs(found: tf.Tensor, logits: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    scores = tf.matmul(tf.sigmoid(logits), tf.one_hot(classes, logits.shape[-1]), transpose_b=True)
    _, box_costs = _compare(found[:, :, None], boxes[:, None])
    return tf.where(classes[:, None] >= 0, box_costs - SCORE_COST * scores, math.inf)


def _compare(found: tf.Tensor, true: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Pair by pair, the IoU and the box loss."""
    found_corners = box_ops.corners_first(found)
    true_corners = box_ops.corners_first(true)
    iou, giou = box_ops.iou_and_giou(found_corners, true_corners)
    distance = tf.add_n([tf.abs(mine - theirs) for mine, theirs in zip(found_corners, true_corners, strict=True)])
    return iou, L1_WEIGHT * distance + GIOU_WEIGHT * (1 - giou)


def _in_ignored_boxes(found: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """[batch, query]: whether the query's box lies mostly in one that is neither object nor background."""
    shared, _ = box_ops.intersection_and_union(*map(box_ops.corners_first, (found[:, :, None], boxes[:, None])))
    inside = shared >= LEAST_IGNORED_SHARE * box_ops.area(found)[..., None]
    return tf.reduce_any(inside & (classes[:, None] == IGNORED), axis=-1)
