"""The losses of classes."""

from collections.abc import Callable
from typing import Any

from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import keras, tf
from shardline.tasks import TASKS

LABEL_SMOOTHING = 0.1

Loss = tuple[tf.Tensor, tf.Tensor]  # a sum and the count to divide it by, kept apart so that replicas can add up both
TaskLoss = Callable[[Any, Tensors, Tensors], Loss]  # from a network, its outputs and the targets


def classifier_loss(network: Network, outputs: Tensors, targets: Tensors) -> Loss:
    if TASKS[network.spec.task].names_one_class:
        losses = cross_entropy(targets["classes"], outputs["logits"])
    else:
        losses = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets["labels"], outputs["logits"]), axis=-1)
    return tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float32)


def cross_entropy(classes: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    wanted = tf.one_hot(classes, logits.shape[-1])
    return keras.losses.categorical_crossentropy(wanted, logits, from_logits=True, label_smoothing=LABEL_SMOOTHING)


def quality_focal_loss(wanted: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """A score learns how well its box fits, so the best box ranks first (Li et al., 2020)."""
    return tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits) * tf.square(wanted - tf.sigmoid(logits))
