"""Box arithmetic. Boxes are ymin, xmin, ymax, xmax in pixels, on the last axis."""

from shardline.models.runtime import tf

MAX_LOG_GROWTH = 4.0
VOTING_IOU = 0.6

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


def intersection_and_union(first: Corners, second: Corners) -> tuple[tf.Tensor, tf.Tensor]:
    """The areas, pair by pair."""
    height = tf.nn.relu(tf.minimum(first[2], second[2]) - tf.maximum(first[0], second[0]))
    width = tf.nn.relu(tf.minimum(first[3], second[3]) - tf.maximum(first[1], second[1]))
    shared = height * width
    return shared, tf.multiply(*_sides(first)) + tf.multiply(*_sides(second)) - shared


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
    others = tf.split(tf.transpose(candidates, [0, 2, 1]), 4, axis=1)
    shared, union = intersection_and_union(tf.split(boxes, 4, axis=-1), others)
    weights = tf.gather(tf.transpose(tf.square(scores), [0, 2, 1]), classes, batch_dims=1)
    weights *= tf.cast(shared > VOTING_IOU * tf.nn.relu(union), tf.float32)
    own_weight = 1e-9  # keeps a box that nothing overlaps, such as padding
    return (weights @ candidates + own_weight * boxes) / (tf.reduce_sum(weights, axis=-1, keepdims=True) + own_weight)
