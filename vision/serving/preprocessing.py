"""From an image file to the network's input.

Scoring, `predict` and the exports all take these steps:

1. `images.for_tensorflow` re-encodes a file that TensorFlow would not decode to the upright image. It uses Pillow,
   so it is not part of the SavedModel.
2. `prepare` decodes and resizes the image, and puts it `on_canvas`. The SavedModel does this in its graph. For
   TFLite, `prepare_pixels` does it beforehand. A model with a tiling does the same to each tile, in `tiles`.

Training reads records instead, whose images Transform has decoded with `images.decode_upright` and resized with
Pillow. It shares the size, from `sizing.Resize`, and `on_canvas`.
"""

import numpy as np

from shardline.vision.images import GREY, Size
from shardline.vision.models.sizing import Resize
from shardline.vision.runtime import tf


def decode(encoded: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_image(encoded, channels=3, expand_animations=False)


def prepare(encoded: tf.Tensor, resize: Resize) -> tuple[tf.Tensor, tf.Tensor]:
    """The network's input, and the image's extent: the height and width that it covers there. Both are float32."""
    image = decode(encoded)
    extent = _extent(image, resize)
    resized = tf.image.resize(image, extent, antialias=True)
    return on_canvas(resized, resize.size), tf.cast(extent, tf.float32)


def prepare_pixels(encoded: bytes, resize: Resize) -> tuple[np.ndarray, np.ndarray]:
    """`prepare` for a runtime that takes pixels. The input is a uint8 batch of one image."""
    image, extent = prepare(tf.constant(encoded), resize)
    pixels = image.numpy().round().astype(np.uint8)
    return pixels[np.newaxis], extent.numpy()


def on_canvas(image: tf.Tensor, size: Size) -> tf.Tensor:
    """Put the image in the top left corner of a grey canvas of the network's input size."""
    missing = size - tf.shape(image)[:2]
    padded = tf.pad(image, [[0, missing[0]], [0, missing[1]], [0, 0]], constant_values=GREY)
    return tf.ensure_shape(padded, [*size, 3])


def _extent(image: tf.Tensor, resize: Resize) -> tf.Tensor:
    """`Resize.of` in TensorFlow's ops."""
    if not resize.keep_aspect:
        return tf.constant(resize.size)
    shape = tf.cast(tf.shape(image)[:2], tf.float64)
    scale = tf.reduce_min(resize.size / shape)
    return tf.cast(tf.maximum(tf.round(shape * scale), 1), tf.int32)
