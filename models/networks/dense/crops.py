"""Cut square crops out of images with two matrix products, which every accelerator and exporter has."""

from shardline.models.runtime import tf


def cut_crops(images: tf.Tensor, boxes: tf.Tensor, side: int, reach: float = 1.0) -> tf.Tensor:
    """The square around each of [batch, box, 4] boxes in pixels, as float32 [batch × box, side, side, channel].

    The square is `reach` times the box's longer side. Beyond the image, the edge is repeated.
    """
    starts, ends = tf.split(boxes, 2, axis=-1)
    length = reach * tf.reduce_max(ends - starts, axis=-1, keepdims=True)
    return _cut(images, (starts + ends) / 2, tf.concat([length, length], axis=-1), side)


def cut_boxes(maps: tf.Tensor, boxes: tf.Tensor, side: int) -> tf.Tensor:
    """The same for just what is inside each box, which is in 0–1 of the maps."""
    starts, ends = tf.split(boxes * [float(length) for length in maps.shape[1:3].as_list() * 2], 2, axis=-1)
    return _cut(maps, (starts + ends) / 2, ends - starts, side)


def _cut(images: tf.Tensor, centres: tf.Tensor, lengths: tf.Tensor, side: int) -> tf.Tensor:
    _, height, width, channels = images.shape
    rows_of_all = (centres.shape[1] or tf.shape(centres)[1]) * side
    rows = tf.reshape(_resampling(centres[..., 0], lengths[..., 0], side, height), [-1, rows_of_all, height])
    columns = tf.reshape(_resampling(centres[..., 1], lengths[..., 1], side, width), [-1, side, width])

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
