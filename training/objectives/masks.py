"""A segmenter's loss: its detector's, and that of its masks."""

from shardline.models.networks.dense.detector import DenseDetector
from shardline.models.networks.dense.masks import mask_logits
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.objectives.losses import Loss, TaskLoss

MASK_LOSS_WEIGHT = 8.0


def with_masks(detection_loss: TaskLoss) -> TaskLoss:
    def loss(network: DenseDetector, outputs: Tensors, targets: Tensors) -> Loss:
        total, count = detection_loss(network, outputs, targets)
        logits = mask_logits(network.mask_head, outputs, targets["mask_boxes"], training=True)
        errors = tf.nn.sigmoid_cross_entropy_with_logits(tf.reshape(targets["mask_shares"], logits.shape), logits)
        weights = tf.reshape(targets["mask_weights"], [-1])
        mean = tf.reduce_sum(tf.reduce_mean(errors, axis=[1, 2]) * weights) / tf.maximum(tf.reduce_sum(weights), 1.0)
        return total + MASK_LOSS_WEIGHT * mean * tf.maximum(count, 1.0), count  # the step divides by the count

    return loss
