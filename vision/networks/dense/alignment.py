"""Task-aligned assignment (Feng et al., 2021): a box is learned by the cells that already find it best.

Only the cells around a box's centre compete, so the cost follows the number of boxes, not boxes times cells.
"""

from typing import NamedTuple

import numpy as np

from shardline.vision.networks import boxes as box_ops
from shardline.vision.networks.matching import IGNORED
from shardline.vision.runtime import tf

WINDOW = 5  # on each level, so many cells along each side compete
CHOSEN = 10  # cells for each box
SCORE_POWER = 0.5
IOU_POWER = 6.0


class Level(NamedTuple):
    stride: int
    rows: int
    columns: int


class Assignment(NamedTuple):
    """Both are [batch, box, CHOSEN]."""

    cells: tf.Tensor  # numbered through all levels
    scores: tf.Tensor  # that they should give the box's class; 0 where the cell is not assigned after all


def cell_centres(levels: list[Level]) -> np.ndarray:
    """y and x in pixels, level by level and row by row."""
    grids = [np.indices((level.rows, level.columns)).reshape(2, -1).T for level in levels]
    centres = [(grid + 0.5) * level.stride for grid, level in zip(grids, levels, strict=True)]
    return np.concatenate(centres).astype(np.float32)


def assign(
    levels: list[Level], found: tf.Tensor, logits: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor
) -> Assignment:
    """`found` and `logits` are each cell's box and class logits. `boxes` and `classes` are the padded truth."""
    batch, cell_count, class_count = logits.shape
    cells, eligible = _competitors(levels, boxes)
    eligible &= (classes >= 0)[..., None]
    ious, _ = box_ops.iou_and_giou(
        box_ops.corners_first(tf.gather(found, cells, batch_dims=1)), box_ops.corners_first(boxes[:, :, None])
    )
    places = cells * class_count + tf.maximum(classes, 0)[..., None]
    scores = tf.sigmoid(tf.gather(tf.reshape(logits, [batch, -1]), places, batch_dims=1))
    alignment = tf.where(eligible, scores**SCORE_POWER * tf.maximum(ious, 1e-3) ** IOU_POWER, 0.0)

    alignment, best = tf.math.top_k(alignment, min(CHOSEN, cells.shape[-1]))
    cells = tf.gather(cells, best, batch_dims=2)
    ious = tf.where(alignment > 0, tf.gather(ious, best, batch_dims=2), -1.0)

    # A cell that several boxes chose goes to the one that it overlaps most.
    slots = cells + tf.range(batch)[:, None, None] * cell_count
    highest = tf.math.unsorted_segment_max(ious, slots, batch * cell_count)
    kept = ious >= tf.gather(highest, slots)
    alignment = tf.where(kept, alignment, 0.0)
    # The best cell of a box should score as high as the best overlap, and the others in proportion.
    best_iou = tf.reduce_max(tf.where(kept, tf.nn.relu(ious), 0.0), axis=-1, keepdims=True)
    shares = tf.math.divide_no_nan(alignment, tf.reduce_max(alignment, axis=-1, keepdims=True))
    return Assignment(cells, shares * best_iou)


def _competitors(levels: list[Level], boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The cells around each box's centre, and whether each lies in the box. Both are [batch, box, competitor]."""
    top, left, bottom, right = tf.split(boxes, 4, axis=-1)
    all_cells = []
    all_eligible = []
    first_cell = 0
    for level in levels:
        finest = level is levels[0]
        rows, rows_inside = _window(top, bottom, level.stride, level.rows, finest)
        columns, columns_inside = _window(left, right, level.stride, level.columns, finest)
        cells = first_cell + rows[..., :, None] * level.columns + columns[..., None, :]
        inside = rows_inside[..., :, None] & columns_inside[..., None, :]
        all_cells.append(tf.reshape(cells, [*boxes.shape[:2], -1]))
        all_eligible.append(tf.reshape(inside, [*boxes.shape[:2], -1]))
        first_cell += level.rows * level.columns
    return tf.concat(all_cells, axis=-1), tf.concat(all_eligible, axis=-1)


def _window(start: tf.Tensor, end: tf.Tensor, stride: int, cells: int, finest: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """Along one axis: the cells around the middle of `start` and `end`, and whether their centres lie between."""
    steps = tf.range(WINDOW) - WINDOW // 2
    indices = tf.cast((start + end) / (2 * stride), tf.int32) + steps
    centres = (tf.cast(indices, tf.float32) + 0.5) * stride
    inside = (centres > start) & (centres < end)
    if finest:  # so that a box smaller than a cell has one too
        inside |= steps == 0
    return tf.clip_by_value(indices, 0, cells - 1), inside & (indices >= 0) & (indices < cells)


def in_ignored_boxes(levels: list[Level], boxes: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """[batch, cell]: whether the cell's centre lies in a box that is neither object nor background."""
    top, left, bottom, right = tf.split(boxes, 4, axis=-1)
    ignored = (classes == IGNORED)[..., None]
    masks = []
    for level in levels:
        ys = (tf.range(level.rows, dtype=tf.float32) + 0.5) * level.stride
        xs = (tf.range(level.columns, dtype=tf.float32) + 0.5) * level.stride
        rows = tf.cast(ignored & (ys > top) & (ys < bottom), tf.float32)
        columns = tf.cast((xs > left) & (xs < right), tf.float32)
        masks.append(tf.reshape(tf.matmul(rows, columns, transpose_a=True), [boxes.shape[0], -1]) > 0)
    return tf.concat(masks, axis=1)
