"""Flip, zoom, shift and rotation as one matrix, applied in one warp together with the contrast.

Matrices map (x, y, 1) of the image to the warped image, in coordinates where a pixel's corner is a whole number.
"""

import math

import cv2
import numpy as np

from shardline.core.images import GREY
from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.training.augmentation.draws import draw, is_mirrored
from shardline.training.batch import Batch
from shardline.training.targets import targets_for

cv2.setNumThreads(0)  # batches are warped side by side instead


def warp(network: Network, settings: AugmentSettings, batch: Batch, on_host: bool) -> Batch:
    matrices, contrasts = draw_warps(settings, batch["extents"], batch["seed"])
    targets = targets_for(network)
    warped = dict(batch)
    if "targets" in batch:
        warped["targets"] = targets.move(batch["targets"], matrices)
    if "images" in batch:
        warp_images = warp_on_host if on_host else warp_in_step
        warped["images"] = warp_images(batch["images"], matrices, contrasts, targets.repeat_edges)
    return warped


def draw_warps(settings: AugmentSettings, extents: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A matrix [2, 3] and a contrast factor for each image of a batch. The same seed gives the same ones."""
    flip, zoom, turn, across, down, contrast = tf.unstack(draw(6, tf.shape(extents)[0], seed), num=6)
    mirror = tf.where(is_mirrored(flip, seed) & (settings.flip is not False), -1.0, 1.0)
    scale = 1 + zoom * (settings.zoom or 0)
    angle = turn * math.radians(settings.rotation)
    cosine = scale * tf.cos(angle)
    sine = scale * tf.sin(angle)
    height, width = tf.unstack(extents, axis=1)

    def row(of_x: tf.Tensor, of_y: tf.Tensor, centre: tf.Tensor) -> tf.Tensor:
        return tf.stack([of_x, of_y, centre - of_x * width / 2 - of_y * height / 2], axis=-1)

    rows = [
        row(mirror * cosine, -sine, width * (0.5 + across * settings.shift)),
        row(mirror * sine, cosine, height * (0.5 + down * settings.shift)),
    ]
    return tf.stack(rows, axis=1), 1 + contrast * settings.contrast


def _sampling(matrices: tf.Tensor) -> tf.Tensor:
    """The inverse matrices, between pixel indices: where each pixel of the result is read from."""
    a, b, shift_x = tf.unstack(matrices[:, 0], axis=-1)
    c, d, shift_y = tf.unstack(matrices[:, 1], axis=-1)
    determinant = a * d - b * c
    x = 0.5 - shift_x
    y = 0.5 - shift_y
    rows = [(d / determinant, -b / determinant), (-c / determinant, a / determinant)]
    return tf.stack([tf.stack([of_x, of_y, of_x * x + of_y * y - 0.5], axis=-1) for of_x, of_y in rows], axis=1)


def warp_on_host(images: tf.Tensor, matrices: tf.Tensor, contrasts: tf.Tensor, repeat_edges: bool) -> tf.Tensor:
    """With OpenCV, in uint8: several times faster on a CPU than any TensorFlow op."""
    border = cv2.BORDER_REPLICATE if repeat_edges else cv2.BORDER_CONSTANT
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

    def warp_batch(batch: np.ndarray, samplings: np.ndarray, factors: np.ndarray) -> np.ndarray:
        result = np.empty(batch.shape, np.uint8)
        for image, sampling, factor, target in zip(batch, samplings, factors.tolist(), result, strict=True):
            # A pixel of four bytes is read in one piece, which saves far more than the two conversions cost.
            widened = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
            moved = cv2.warpAffine(widened, sampling, image.shape[1::-1], None, flags, border, (GREY,) * 4)
            cv2.cvtColor(moved, cv2.COLOR_RGBA2RGB, target)
            if factor != 1:
                flat = target.reshape(len(target), -1)
                mean = cv2.sumElems(flat)[0] / flat.size
                cv2.addWeighted(flat, factor, flat, 0, mean * (1 - factor), flat)
        return result

    warped = tf.numpy_function(warp_batch, [images, _sampling(matrices), contrasts], tf.uint8, stateful=False)
    return tf.ensure_shape(warped, images.shape)


def warp_in_step(images: tf.Tensor, matrices: tf.Tensor, contrasts: tf.Tensor, repeat_edges: bool) -> tf.Tensor:
    """The same in ops that XLA compiles. The result is float32. A TPU takes longer over it than over the network."""
    batch, height, width, _ = images.shape
    border = 0 if repeat_edges else 1
    padded = tf.pad(tf.cast(images, tf.float32), [[0, 0], [border] * 2, [border] * 2, [0, 0]], constant_values=GREY)
    pixels = tf.reshape(padded, [batch, -1, 3])
    last_row = padded.shape[1] - 1
    last_column = padded.shape[2] - 1
    columns, rows = tf.meshgrid(tf.range(width, dtype=tf.float32), tf.range(height, dtype=tf.float32))
    sampling = _sampling(matrices)[..., None, None]

    def source(axis: int, last: int) -> tf.Tensor:
        position = sampling[:, axis, 0] * columns + sampling[:, axis, 1] * rows + sampling[:, axis, 2] + border
        return tf.clip_by_value(position, 0, last)

    xs = source(0, last_column)
    ys = source(1, last_row)
    left = tf.floor(xs)
    top = tf.floor(ys)

    def read(down: int, across: int) -> tf.Tensor:
        row = tf.minimum(tf.cast(top, tf.int32) + down, last_row)
        column = tf.minimum(tf.cast(left, tf.int32) + across, last_column)
        return tf.gather(pixels, row * (last_column + 1) + column, batch_dims=1)

    across = (xs - left)[..., None]
    down = (ys - top)[..., None]
    upper = read(0, 0) * (1 - across) + read(0, 1) * across
    lower = read(1, 0) * (1 - across) + read(1, 1) * across
    warped = upper * (1 - down) + lower * down
    mean = tf.reduce_mean(warped, axis=[1, 2, 3], keepdims=True)
    return tf.clip_by_value(mean + (warped - mean) * contrasts[:, None, None, None], 0.0, 255.0)
