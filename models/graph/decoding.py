"""`images.decode_upright` in TensorFlow's ops, as far as they go. docs/using-a-model.md lists the differences."""

from shardline.core.images.depth import SENSOR_WHITE_LEVELS
from shardline.models.graph.orientation import (
    Metadata,
    jpeg_metadata,
    png_metadata,
    starts_with,
    upright,
    webp_metadata,
)
from shardline.models.runtime import tf

JPEG_START = b"\xff\xd8\xff"
PNG_START = b"\x89PNG"
WEBP_START = b"RIFF"
# Places in a PNG's header.
PNG_DEPTH = 24
PNG_COLOUR_TYPE = 25
FIRST_COLOUR_TYPE_WITH_ALPHA = 4


def decode(encoded: tf.Tensor, white_level: float | None) -> tf.Tensor:
    """One image file as upright uint8 RGB."""

    def decode_jpeg() -> tuple[tf.Tensor, Metadata]:
        image = tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")  # as Pillow; the default is not
        return image, jpeg_metadata(encoded)

    def decode_png() -> tuple[tf.Tensor, Metadata]:
        return _decode_png(encoded, white_level), png_metadata(encoded)

    def decode_other() -> tuple[tf.Tensor, Metadata]:
        webp = tf.where(starts_with(encoded, WEBP_START), encoded, b"")
        return tf.io.decode_image(encoded, channels=3, expand_animations=False), webp_metadata(webp)

    image, metadata = tf.cond(
        starts_with(encoded, JPEG_START),
        decode_jpeg,
        lambda: tf.cond(starts_with(encoded, PNG_START), decode_png, decode_other),
    )
    return tf.ensure_shape(upright(image, metadata), [None, None, 3])


def _decode_png(encoded: tf.Tensor, white_level: float | None) -> tf.Tensor:
    header = tf.io.decode_raw(encoded, tf.uint8, fixed_length=PNG_COLOUR_TYPE + 1)
    rgba = tf.cond(
        tf.equal(header[PNG_DEPTH], 16),
        lambda: _decode_deep_png(encoded, header[PNG_COLOUR_TYPE], white_level),
        lambda: tf.io.decode_png(encoded, channels=4),
    )
    rgb = rgba[..., :3]
    alpha = rgba[..., 3:]
    is_filled_in = tf.reduce_max(alpha) > 0
    # A file without alpha gets the top value of its own depth there, which is 1 in a file of one bit.
    opaque = tf.cast(2 ** tf.minimum(tf.cast(header[PNG_DEPTH], tf.int32), 8) - 1, tf.uint8)
    is_transparent = is_filled_in & tf.reduce_any(tf.not_equal(alpha, opaque))
    return tf.cond(is_transparent, lambda: _on_white(rgb, alpha), lambda: rgb)


def _decode_deep_png(encoded: tf.Tensor, colour_type: tf.Tensor, white_level: float | None) -> tf.Tensor:
    """RGBA in 8 bits."""
    values = tf.cast(tf.io.decode_png(encoded, channels=4, dtype=tf.uint16), tf.float32)
    colours = values[..., :3]
    if white_level is None:
        is_plain_grey = tf.equal(colour_type, 0)
        white = tf.where(is_plain_grey, _own_white_level(colours), SENSOR_WHITE_LEVELS[-1])
    else:
        white = tf.constant(white_level, tf.float32)
    scaled = tf.round(tf.minimum(colours * (255 / white), 255.0))
    has_alpha = colour_type >= FIRST_COLOUR_TYPE_WITH_ALPHA
    alpha = tf.where(has_alpha, values[..., 3:] // 256, 255.0)
    return tf.cast(tf.concat([scaled, alpha], axis=-1), tf.uint8)


def _own_white_level(values: tf.Tensor) -> tf.Tensor:
    levels = tf.constant(SENSOR_WHITE_LEVELS)
    return tf.reduce_min(tf.where(levels >= tf.reduce_max(values), levels, levels[-1]))


def _on_white(rgb: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    opacity = tf.cast(alpha, tf.float32) / 255
    return tf.cast(tf.round(tf.cast(rgb, tf.float32) * opacity + 255 * (1 - opacity)), tf.uint8)
