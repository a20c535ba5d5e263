"""From an image file to the network's input.

1. `images.decode_upright` gives upright 8-bit RGB, for training, scoring and `predict` alike. A client that sends files
   to the SavedModel gets `graph/decoding.py` instead.
2. `prepare` resizes those pixels, and puts them `on_canvas`. A model with a tiling does that to each tile, in `tiles`.

Training reads records, whose images Transform has resized with Pillow. It shares the size, from `sizing.Resize`, and
`on_canvas`.
"""

from shardline.core.images import GREY, MAX_SIDE, Size
from shardline.models.runtime import tf
from shardline.models.sizing import Resize


def prepare(image: tf.Tensor, resize: Resize) -> tuple[tf.Tensor, tf.Tensor]:
    """The network's input, and the image's extent: the height and width that it covers there. Both are float32."""
    extent = extent_of(checked_shape(image), resize)
    return on_canvas(resized(image, extent), resize.size), tf.cast(extent, tf.float32)


def checked_shape(image: tf.Tensor) -> tf.Tensor:
    """Its height and width. The graph has the limit too, since TensorFlow Serving hands it whatever a client sends."""
    shape = tf.shape(image)[:2]
    return refused_unless(tf.reduce_max(shape) <= MAX_SIDE, shape, f"The limit for a side is {MAX_SIDE:,} pixels.")


def refused_unless(condition: tf.Tensor, shape: tf.Tensor, limit: str) -> tf.Tensor:
    """The image's shape. Nothing that is computed from it runs before the check."""
    with tf.control_dependencies([tf.Assert(condition, ["The image's height and width are", shape, limit])]):
        return tf.identity(shape)


def resized(image: tf.Tensor, extent: tf.Tensor) -> tf.Tensor:
    """In whole numbers, as the network saw them in training."""
    return tf.round(tf.image.resize(image, extent, antialias=True))


def on_canvas(image: tf.Tensor, size: Size) -> tf.Tensor:
    """Put the image in the top left corner of a grey canvas of the network's input size."""
    missing = size - tf.shape(image)[:2]
    padded = tf.pad(image, [[0, missing[0]], [0, missing[1]], [0, 0]], constant_values=GREY)
    return tf.ensure_shape(padded, [*size, 3])


def extent_of(shape: tf.Tensor, resize: Resize) -> tf.Tensor:
    """`Resize.of` in TensorFlow's ops."""
    if not resize.keep_aspect:
        return tf.constant(resize.size)
    return scaled_to_fit(shape, shape, resize.size)


def scaled_to_fit(shape: tf.Tensor, room: tf.Tensor, size: Size) -> tf.Tensor:
    """`shape`, scaled by as much as lets `room` fit into `size`.

    TensorRT has no float64. Dividing last keeps float32 exact enough to round as Python does, except at an exact half.
    """
    by_axis = tf.cast(shape[:, None] * size, tf.float32) / tf.cast(room, tf.float32)
    return tf.cast(tf.maximum(tf.round(tf.reduce_min(by_axis, axis=1)), 1), tf.int32)
