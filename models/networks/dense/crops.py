"""Cut square crops out of images with two matrix products, which every accelerator and exporter has."""

from shardline.models.runtime import tf


def cut_crops(images: tf.Tensor, boxes: tf.Tensor, side: int, reach: float = 1.0) -> tf.Tensor:
    """The square around each of [batch, box, 4], as float32 [batch × box, side, side, 3].

    The square is `reach` times the box's longer side. Beyond the image, the edge is repeated.
    """
    _, height, width, channels = images.shape
    top, left, bottom, right = tf.split(boxes, 4, axis=-1)
    length = reach * tf.maximum(bottom - top, right - left)
    rows_of_all = (boxes.shape[1] or tf.shape(boxes)[1]) * side
    rows = tf.reshape(_resampling((top + bottom) / 2, length, side, height), [-1, rows_of_all, height])
    columns = tf.reshape(_resampling((left + right) / 2, length, side, width), [-1, side, width])

    strips = rows @ tf.reshape(tf.cast(images, tf.float32), [-1, height, width * channels])
    strips = tf.transpose(tf.reshape(strips, [-1, side, width, channels]), [0, 2, 1, 3])
    crops = columns @ tf.reshape(strips, [-1, width, side * channels])
    return tf.transpose(tf.reshape(crops, [-1, side, side, channels]), [0, 2, 1, 3])


def _resampling(centres: tf.Tensor, lengths: tf.Tensor, side: int, size: int) -> tf.Tensor:
    """[batch × box, side, size]: each crop pixel's share of each image pixel along one axis. It is antialiased."""
    spacing = tf.reshape(lengths, [-1, 1, 1]) / side
    offsets = tf.range(side, dtype=tf.float32)[:, None] + (1 - side) / 2
    positions = tf.clip_by_value(tf.reshape(centres, [-1, 1, 1]) + offsets * spacing, 0.5, size - 0.5)
    distances = tf.abs(positions - (tf.range(size, dtype=tf.float32) + 0.5))
    weights = tf.nn.relu(1 - distances / tf.maximum(spacing, 1.0))
    return weights / tf.reduce_sum(weights, axis=-1, keepdims=True)
