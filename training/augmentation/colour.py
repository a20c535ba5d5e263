"""Brightness, saturation and a little hue, as one matrix for each image that acts on red, green and blue."""

import math

import cv2
import numpy as np

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.training.augmentation.draws import draw
from shardline.training.batch import Batch

LUMA = np.tile(np.array([0.299, 0.587, 0.114], np.float32), (3, 1))  # turns a colour into its grey
AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], np.float32) / math.sqrt(
    3
)  # a small turn of the hue, per radian
MOST_HUE = math.radians(20)  # at a strength of 1. It is small, since classes may differ by colour alone


def colour(network: Network, settings: AugmentSettings, batch: Batch, on_host: bool) -> Batch:
    if not settings.colour or "images" not in batch:
        return batch
    images = batch["images"]
    draws = draw(3, tf.shape(images)[0], batch["seed"]) * settings.colour
    brightness, saturation, hue = tf.unstack(draws[..., None, None], num=3)
    matrices = (1 + brightness) * (LUMA + (1 + saturation) * (tf.eye(3) - LUMA + hue * MOST_HUE * AROUND_GREY))
    if on_host:
        changed = tf.numpy_function(_multiply, [images, matrices], tf.uint8, stateful=False)
        return batch | {"images": tf.ensure_shape(changed, images.shape)}
    changed = tf.einsum("bhwc,bdc->bhwd", tf.cast(images, tf.float32), matrices)
    return batch | {"images": tf.clip_by_value(changed, 0.0, 255.0)}


def _multiply(images: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return np.stack([cv2.transform(image, matrix) for image, matrix in zip(images, matrices, strict=True)])
