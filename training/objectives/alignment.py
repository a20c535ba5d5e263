"""Task-aligned assignment (Feng et al., 2021): a box is learned by the cells that already find it best.

Only the cells around a box's centre compete, so the cost follows the number of boxes, not boxes times cells.
"""

from typing import NamedTuple

from shardline.models.networks import boxes as box_ops
from shardline.models.networks.dense.pyramid import Level, cell_centres
from shardline.models.runtime import tf
from shardline.training.objectives.box_list import BoxList, Chunk
from shardline.training.targets.detection import IGNORED

WINDOW = 5  # on each level, so many cells along each side compete
CHOSEN = 10  # cells for each box
SCORE_POWER = 0.5
IOU_POWER = 3.0  # at the paper's 6, few cells learn from a box that none fits yet
BOXES_AT_ONCE = 256
IGNORED_BOXES_AT_ONCE = 32  # each is compared with every cell


class Assignment(NamedTuple):
    """What each cell should learn. Cells are numbered through all levels."""

    scores: tf.Tensor  # [batch, cell, class]
    boxes: tf.Tensor  # [batch, cell, 4]
    weights: tf.Tensor  # [batch, cell]: of that box in the loss; 0 for a cell that has none


class _Choices(NamedTuple):
    """The cells that boxes chose. Each is [box, CHOSEN], or [chunk, box, CHOSEN]."""

    cells: tf.Tensor  # numbered through the whole batch
    ious: tf.Tensor  # negative where the box has fewer cells to choose from
    alignments: tf.Tensor


def assign(
    levels: list[Level], found: tf.Tensor, logits: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor
) -> Assignment:
    """`found` and `logits` are each cell's box and class logits. `boxes` and `classes` are the padded truth."""
    batch, cell_count, class_count = logits.shape
    listed = BoxList(boxes, classes, classes >= 0, BOXES_AT_ONCE)
    choices, highest_ious = _all_choices(levels, found, logits, listed)

    def add(state: tuple[tf.Tensor, tf.Tensor], chunk: Chunk) -> tuple[tf.Tensor, tf.Tensor]:
        all_scores, slots = state
        own = _Choices(*(tf.gather(part, chunk.number) for part in choices))
        scores = _wanted_scores(own, highest_ious)
        places = own.cells * class_count + tf.maximum(chunk.classes, 0)[:, None]
        all_scores = tf.tensor_scatter_nd_max(all_scores, places[..., None], scores)
        slots = tf.tensor_scatter_nd_max(slots, own.cells[..., None], tf.where(scores > 0, chunk.slots[:, None], 0))
        return all_scores, slots

    start = (tf.zeros([batch * cell_count * class_count]), tf.zeros([batch * cell_count], tf.int32))
    scores, slots = listed.fold(add, start)
    scores = tf.reshape(scores, logits.shape)
    cell_boxes = tf.gather(listed.boxes, tf.reshape(slots, [batch, cell_count]))
    return Assignment(scores, cell_boxes, weights=tf.reduce_sum(scores, axis=-1))


def _all_choices(
    levels: list[Level], found: tf.Tensor, logits: tf.Tensor, listed: BoxList
) -> tuple[_Choices, tf.Tensor]:
    """Those of every chunk, and for each cell of the batch its highest IoU with a box that chose it."""

    def add(state: tuple[_Choices, tf.Tensor], chunk: Chunk) -> tuple[_Choices, tf.Tensor]:
        earlier, highest_ious = state
        own = _choose(levels, found, logits, chunk)
        place = tf.reshape(chunk.number, [1, 1])
        pairs = zip(earlier, own, strict=True)
        so_far = _Choices(*(tf.tensor_scatter_nd_update(whole, place, part[None]) for whole, part in pairs))
        return so_far, tf.tensor_scatter_nd_max(highest_ious, own.cells[..., None], own.ious)

    shape = [listed.most_chunks, listed.chunk_size, CHOSEN]
    nothing = _Choices(tf.zeros(shape, tf.int32), tf.zeros(shape), tf.zeros(shape))
    return listed.fold(add, (nothing, tf.zeros([logits.shape[0] * logits.shape[1]])))


def _choose(levels: list[Level], found: tf.Tensor, logits: tf.Tensor, chunk: Chunk) -> _Choices:
    _, cell_count, class_count = logits.shape
    cells, eligible = _competitors(levels, chunk.boxes)
    cells += chunk.images[:, None] * cell_count
    eligible &= (chunk.classes >= 0)[:, None]
    found_boxes = tf.gather(tf.reshape(found, [-1, 4]), cells)
    ious, _ = box_ops.iou_and_giou(box_ops.corners_first(found_boxes), box_ops.corners_first(chunk.boxes[:, None]))
    places = cells * class_count + tf.maximum(chunk.classes, 0)[:, None]
    scores = tf.sigmoid(tf.gather(tf.reshape(logits, [-1]), places))
    alignments = tf.where(eligible, scores**SCORE_POWER * tf.maximum(ious, 1e-3) ** IOU_POWER, 0.0)

    alignments, best = tf.math.top_k(alignments, CHOSEN)
    ious = tf.where(alignments > 0, tf.gather(ious, best, batch_dims=1), -1.0)
    return _Choices(tf.gather(cells, best, batch_dims=1), ious, alignments)


def _wanted_scores(choices: _Choices, highest_ious: tf.Tensor) -> tf.Tensor:
    # A cell that several boxes chose goes to the one that it overlaps most.
    kept = choices.ious >= tf.gather(highest_ious, choices.cells)
    alignments = tf.where(kept, choices.alignments, 0.0)
    # The best cell of a box should score as high as the best overlap, and the others in proportion.
    best_iou = tf.reduce_max(tf.where(kept, choices.ious, 0.0), axis=-1, keepdims=True)
    return best_iou * tf.math.divide_no_nan(alignments, tf.reduce_max(alignments, axis=-1, keepdims=True))


def _competitors(levels: list[Level], boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The cells around each box's centre, and whether each lies in the box. Both are [box, competitor]."""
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
        all_cells.append(tf.reshape(cells, [boxes.shape[0], -1]))
        all_eligible.append(tf.reshape(inside, [boxes.shape[0], -1]))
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
    batch = classes.shape[0]
    ys, xs = cell_centres(levels).T

    def add(counts: tf.Tensor, chunk: Chunk) -> tf.Tensor:
        top, left, bottom, right = tf.split(chunk.boxes, 4, axis=-1)
        inside = (top < ys) & (bottom > ys) & (left < xs) & (right > xs)
        return counts + tf.one_hot(chunk.images, batch, axis=0) @ tf.cast(inside, tf.float32)

    listed = BoxList(boxes, classes, classes == IGNORED, IGNORED_BOXES_AT_ONCE)
    return listed.fold(add, tf.zeros([batch, len(ys)])) > 0
