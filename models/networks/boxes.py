"""Box arithmetic. Boxes are ymin, xmin, ymax, xmax in pixels, on the last axis."""

from shardline.models.runtime import tf

MAX_LOG_GROWTH = 4.0
VOTING_IOU = 0.6
EVERYWHERE = (-1e9, -1e9, 1e9, 1e9)
NOWHERE = (0.0, 0.0, 0.0, 0.0)

Corners = list[tf.Tensor]  # the four, each as a tensor of its own


def area(boxes: tf.Tensor) -> tf.Tensor:
    sides = tf.nn.relu(boxes[..., 2:] - boxes[..., :2])
    return sides[..., 0] * sides[..., 1]


def corners_first(boxes: tf.Tensor) -> Corners:
    """Slicing a last axis of four, and its gradient, would cost more than all the arithmetic on the slices."""
    rank = len(boxes.shape)
    return list(tf.unstack(tf.transpose(boxes, [rank - 1, *range(rank - 1)])))


def decode(offsets: tf.Tensor, anchors: tf.Tensor) -> Corners:
    """Boxes from Faster R-CNN offsets: the centre's shift and the sides' log ratio."""
    shifts = corners_first(offsets)
    edges = corners_first(anchors)
    starts = []
    ends = []
    for axis in (0, 1):
        side = edges[axis + 2] - edges[axis]
        centre = edges[axis] + side / 2 + side * shifts[axis]
        half = side / 2 * tf.exp(tf.minimum(shifts[axis + 2], MAX_LOG_GROWTH))
        starts.append(centre - half)
        ends.append(centre + half)
    return starts + ends


def _sides(box: Corners) -> tuple[tf.Tensor, tf.Tensor]:
    return box[2] - box[0], box[3] - box[1]


def iou_and_giou(first: Corners, second: Corners) -> tuple[tf.Tensor, tf.Tensor]:
    """Pair by pair. The generalised IoU keeps a slope where two boxes do not touch."""
    first_height, first_width = _sides(first)
    second_height, second_width = _sides(second)
    # Negative where the boxes do not touch.
    common_height = tf.minimum(first[2], second[2]) - tf.maximum(first[0], second[0])
    common_width = tf.minimum(first[3], second[3]) - tf.maximum(first[1], second[1])
    shared = tf.nn.relu(common_height) * tf.nn.relu(common_width)
    hull = (first_height + second_height - common_height) * (first_width + second_width - common_width) + 1e-6
    union = first_height * first_width + second_height * second_width - shared + 1e-6
    iou = shared / union
    return iou, iou - 1 + union / hull


def vote(boxes: tf.Tensor, classes: tf.Tensor, candidates: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """Each of [batch, box, 4] as the mean of the candidates that overlap it well, weighted by their scores.

    `scores` are [batch, candidate, class]. The errors of neighbouring cells partly cancel out.
    """
    top, left, bottom, right = tf.split(boxes, 4, axis=-1)
    other_top, other_left, other_bottom, other_right = tf.split(tf.transpose(candidates, [0, 2, 1]), 4, axis=1)
    height = tf.nn.relu(tf.minimum(bottom, other_bottom) - tf.maximum(top, other_top))
    width = tf.nn.relu(tf.minimum(right, other_right) - tf.maximum(left, other_left))
    shared = height * width
    union = (bottom - top) * (right - left) + (other_bottom - other_top) * (other_right - other_left) - shared
    weights = tf.gather(tf.transpose(tf.square(scores), [0, 2, 1]), classes, batch_dims=1)
    weights *= tf.cast(shared > VOTING_IOU * tf.nn.relu(union), tf.float32)
    own_weight = 1e-9  # keeps a box that nothing overlaps, such as padding
    return (weights @ candidates + own_weight * boxes) / (tf.reduce_sum(weights, axis=-1, keepdims=True) + own_weight)


def transform(boxes: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """The upright boxes around [batch, box, 4] moved by [batch, 2, 3] matrices, which act on (x, y, 1)."""
    ys = tf.gather(boxes, [0, 0, 2, 2], axis=-1)
    xs = tf.gather(boxes, [1, 3, 1, 3], axis=-1)
    rows = matrices[:, :, :, None, None]
    xs, ys = (rows[:, axis, 0] * xs + rows[:, axis, 1] * ys + rows[:, axis, 2] for axis in (0, 1))
    return tf.stack([tf.reduce_min(ys, -1), tf.reduce_min(xs, -1), tf.reduce_max(ys, -1), tf.reduce_max(xs, -1)], -1)


def transform_ellipses(boxes: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """As `transform`, for objects that do not reach their box's corners. Their boxes hardly grow when turned."""
    ys, xs = tf.unstack((boxes[..., :2] + boxes[..., 2:]) / 2, axis=-1)
    half_heights, half_widths = tf.unstack((boxes[..., 2:] - boxes[..., :2]) / 2, axis=-1)
    starts = []
    ends = []
    for axis in (1, 0):
        of_x, of_y, shift = tf.split(matrices[:, axis], 3, axis=-1)
        centre = of_x * xs + of_y * ys + shift
        reach = tf.sqrt(tf.square(of_x * half_widths) + tf.square(of_y * half_heights))
        starts.append(centre - reach)
        ends.append(centre + reach)
    return tf.stack(starts + ends, axis=-1)
