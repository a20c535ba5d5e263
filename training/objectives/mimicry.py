"""A student's loss: its task's, and how far its features point away from the teacher's."""

from typing import Any

from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.objectives.losses import Loss, TaskLoss
from shardline.training.targets.taught import TEACHER

MIMICRY_WEIGHT = 4.0


def with_mimicry(task_loss: TaskLoss) -> TaskLoss:
    def loss(network: Any, outputs: Tensors, targets: Tensors) -> Loss:
        total, count = task_loss(network, outputs, targets)
        wanted = tf.math.l2_normalize(tf.cast(targets[TEACHER], tf.float32), axis=-1)
        # A cell that the teacher has not seen holds zeros, and so adds nothing.
        distances = tf.reduce_sum(wanted * (wanted - tf.math.l2_normalize(outputs["mimicked"], axis=-1)), axis=-1)
        return total + MIMICRY_WEIGHT * tf.reduce_mean(distances) * tf.maximum(count, 1.0), count  # the step divides

    return loss
