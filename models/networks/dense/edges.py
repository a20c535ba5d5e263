"""Move each edge of a box to where the image shows one.

The cell that finds an object lies in its middle, far from its edges. So every cell of the finest level also says how
much it looks like a top, left, bottom and right edge, and where exactly that runs. An edge moves to the weighted mean
of the places that the cells along it give. That is learned once for objects of all sizes, and needs no gather.
"""

import numpy as np

from shardline.models.runtime import tf

CHANNELS = 8  # of the edge map: the logarithm of a weight for each edge, and then an offset in cells for each
GAIN = 0.1  # on the map, which at the full learning rate would soon put all weight on a few cells
MOST_LOG_WEIGHT = 10.0
REACH = 0.12  # how far from an edge cells are asked, as a share of the box's side
LEAST_REACH = 0.7  # cells


def refine(boxes: tf.Tensor, edge_map: tf.Tensor, stride: int) -> tf.Tensor:
    """`boxes` are [batch, box, 4] in pixels, and `edge_map` is [batch, row, column, CHANNELS]."""
    log_weights, offsets = tf.split(GAIN * tf.transpose(edge_map, [3, 0, 1, 2]), 2)
    weights = tf.unstack(tf.exp(MOST_LOG_WEIGHT * tf.tanh(log_weights / MOST_LOG_WEIGHT)))
    top, left, bottom, right = tf.split(boxes / stride, 4, axis=-1)
    height = tf.nn.relu(bottom - top)
    width = tf.nn.relu(right - left)
    columns_in_box = _shares_inside(left, width, edge_map.shape[2])
    rows_in_box = _shares_inside(top, height, edge_map.shape[1])

    def by_row(values: tf.Tensor) -> tf.Tensor:
        return tf.matmul(columns_in_box, values, transpose_b=True)

    def by_column(values: tf.Tensor) -> tf.Tensor:
        return tf.matmul(rows_in_box, values)

    edges = [(top, height, by_row), (left, width, by_column), (bottom, height, by_row), (right, width, by_column)]
    moved = []
    for (edge, side, mean), weight, offset in zip(edges, weights, tf.unstack(offsets), strict=True):
        moved.append(_moved(edge, side, mean(weight), mean(weight * offset)))
    return stride * tf.concat(moved, axis=-1)


def _centres(cells: int) -> np.ndarray:
    return np.arange(cells, dtype=np.float32) + 0.5


def _shares_inside(start: tf.Tensor, side: tf.Tensor, cells: int) -> tf.Tensor:
    """[batch, box, cell] along one axis: nearly equal shares inside the box, which fade out around its ends."""
    from_middle = (_centres(cells) - start - side / 2) / (side / 2 + 0.5)
    return tf.nn.softmax(-tf.square(tf.square(from_middle)))


def _moved(edge: tf.Tensor, side: tf.Tensor, weights: tf.Tensor, weighted_offsets: tf.Tensor) -> tf.Tensor:
    """`weights` and `weighted_offsets` hold a mean for each line of cells that runs along the edge."""
    distances = _centres(weights.shape[-1]) - edge
    nearness = tf.nn.softmax(-tf.square(distances / tf.maximum(REACH * side, LEAST_REACH)) / 2)
    pull = tf.reduce_sum(nearness * (weights * distances + weighted_offsets), axis=-1, keepdims=True)
    return edge + pull / tf.reduce_sum(nearness * weights, axis=-1, keepdims=True)
