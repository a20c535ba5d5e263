"""The losses of the anchor-free detector, alone and as the first of two stages."""

import numpy as np

from shardline.models.networks import boxes as box_ops
from shardline.models.networks.dense import edges
from shardline.models.networks.dense.detector import DenseDetector
from shardline.models.networks.dense.distances import Bins
from shardline.models.networks.dense.two_stage import CROP_SIDE, TwoStageDetector
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.objectives.alignment import Assignment, assign, in_ignored_boxes
from shardline.training.objectives.losses import Loss, cross_entropy, quality_focal_loss

BOX_LOSS_WEIGHT = 2.0
DISTANCE_LOSS_WEIGHT = 1.0
BIN_LOSS_WEIGHT = 0.5
BINNED_CELLS = 400  # of an image: those with the most weight. Most of the others have none
PRACTICE_CELLS = 96  # of an image. So many of its assigned cells train the edge map, however crowded it is
MOST_PRACTICE_ERROR = 0.15  # of the box's side


def dense_loss(network: DenseDetector, outputs: Tensors, targets: Tensors) -> Loss:
    found = network.raw_boxes(outputs)
    logits = outputs["logits"]
    truth = (targets["boxes"], targets["classes"])
    assigned = assign(network.levels, tf.stop_gradient(found), tf.stop_gradient(logits), *truth)
    box_loss = tf.reduce_sum(_box_loss(found, assigned.boxes) * assigned.weights)
    if isinstance(network.distances, Bins):
        box_loss += _bin_loss(network.distances, outputs["distances"], network.distances_to(assigned.boxes), assigned)

    counts = ~in_ignored_boxes(network.levels, *truth) | (assigned.weights > 0)
    focal_loss = tf.reduce_sum(quality_focal_loss(assigned.scores, logits) * tf.cast(counts, tf.float32)[..., None])
    # That loss goes mostly on telling objects from the background. This one is about their classes alone.
    class_loss = -tf.reduce_sum(assigned.scores * tf.nn.log_softmax(logits))

    starts, true, weights = practice_boxes(assigned)
    refined = edges.refine(starts, outputs["edges"], network.levels[0].stride)
    edge_map_loss = tf.reduce_sum(_box_loss(refined, true) * weights)
    return focal_loss + class_loss + box_loss + edge_map_loss, tf.reduce_sum(assigned.weights)


def two_stage_loss(network: TwoStageDetector, outputs: Tensors, targets: Tensors) -> Loss:
    """The targets also hold "crops" of the true boxes, and their "crop_classes"."""
    as_one_class = tf.minimum(targets["classes"], 0)  # padding and ignored boxes are negative, and stay so
    total, count = dense_loss(network, outputs, {"boxes": targets["boxes"], "classes": as_one_class})
    classes = tf.reshape(targets["crop_classes"], [-1])
    logits = network.crop_logits(tf.reshape(targets["crops"], [-1, CROP_SIDE, CROP_SIDE, 3]), training=True)
    crop_loss = tf.reduce_mean(tf.where(classes >= 0, cross_entropy(classes, logits), 0.0))
    return total + crop_loss * tf.maximum(count, 1.0), count  # the step divides by the count


def practice_boxes(assigned: Assignment) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Boxes that are a little off, their true boxes, and their weights in the loss.

    The found boxes would not do, since they fit the training images far better than they will fit others.
    """
    cell_count = assigned.weights.shape[1]
    weights, cells = tf.math.top_k(assigned.weights, min(PRACTICE_CELLS, cell_count))
    true = tf.gather(assigned.boxes, cells, batch_dims=1)
    sides = true[..., 2:] - true[..., :2]
    shares = np.random.default_rng(0).uniform(-MOST_PRACTICE_ERROR, MOST_PRACTICE_ERROR, [cell_count, 4])
    errors = tf.gather(shares.astype(np.float32), cells) * tf.concat([sides, sides], axis=-1)
    # Each error comes with its opposite, or the map would learn to undo their mean.
    return tf.concat([true + errors, true - errors], axis=1), tf.tile(true, [1, 2, 1]), tf.tile(weights / 2, [1, 2])


def _bin_loss(bins: Bins, logits: tf.Tensor, distances: tf.Tensor, assigned: Assignment) -> tf.Tensor:
    """Distribution focal loss (Li et al., 2020)."""
    weights, cells = tf.math.top_k(assigned.weights, min(BINNED_CELLS, logits.shape[1]))
    wanted = bins.weights_for(tf.gather(distances, cells, batch_dims=1))
    logits = tf.reshape(tf.gather(logits, cells, batch_dims=1), wanted.shape)
    by_edge = -tf.reduce_sum(wanted * tf.nn.log_softmax(logits), axis=-1)
    return BIN_LOSS_WEIGHT * tf.reduce_sum(tf.reduce_mean(by_edge, axis=-1) * weights)


def _box_loss(found: tf.Tensor, true: tf.Tensor) -> tf.Tensor:
    """GIoU, and each edge's error as a share of the box's side, which keeps a slope on every edge."""
    _, giou = box_ops.iou_and_giou(box_ops.corners_first(found), box_ops.corners_first(true))
    sides = tf.maximum(true[..., 2:] - true[..., :2], 1.0)
    edge_errors = tf.minimum(tf.abs(found - true) / tf.concat([sides, sides], axis=-1), 1.0)
    return BOX_LOSS_WEIGHT * (1 - giou) + DISTANCE_LOSS_WEIGHT * tf.reduce_sum(edge_errors, axis=-1)
