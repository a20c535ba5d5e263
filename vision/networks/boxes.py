"""Box arithmetic. Boxes are ymin, xmin, ymax, xmax in pixels, on the last axis."""

from shardline.vision.runtime import tf

MAX_LOG_GROWTH = 4.0


def area(boxes: tf.Tensor) -> tf.Tensor:
    sides = tf.nn.relu(boxes[..., 2:] - boxes[..., :2])
    return sides[..., 0] * sides[..., 1]


def decode(offsets: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """Boxes from Faster R-CNN offsets: the centre's shift and the sides' log ratio."""
    sides = anchors[..., 2:] - anchors[..., :2]
    centre = anchors[..., :2] + sides * (offsets[..., :2] + 0.5)
    half = sides * tf.exp(tf.minimum(offsets[..., 2:], MAX_LOG_GROWTH)) / 2
    return tf.concat([centre - half, centre + half], axis=-1)


def iou_and_giou(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Pair by pair. The generalised IoU keeps a slope where two boxes do not touch."""
    low, high = tf.minimum(first, second), tf.maximum(first, second)
    shared = area(tf.concat([high[..., :2], low[..., 2:]], axis=-1))
    hull = area(tf.concat([low[..., :2], high[..., 2:]], axis=-1)) + 1e-6
    union = area(first) + area(second) - shared + 1e-6
    return shared / union, shared / union - (hull - union) / hull


def transform(boxes: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """The upright boxes around [batch, box, 4] moved by [batch, 2, 3] matrices, which act on (x, y, 1)."""
    ys, xs = tf.gather(boxes, [0, 0, 2, 2], axis=-1), tf.gather(boxes, [1, 3, 1, 3], axis=-1)
    rows = matrices[:, :, :, None, None]
    xs, ys = (rows[:, axis, 0] * xs + rows[:, axis, 1] * ys + rows[:, axis, 2] for axis in (0, 1))
    return tf.stack([tf.reduce_min(ys, -1), tf.reduce_min(xs, -1), tf.reduce_max(ys, -1), tf.reduce_max(xs, -1)], -1)
