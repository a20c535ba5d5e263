"""Merge the detections of an image's tiles in NumPy, as `tiles` and `merging` do in TensorFlow's ops.

Boxes are ymin, xmin, ymax, xmax in pixels of the image.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shardline.core.images import Size
from shardline.models.tiling import (
    CORE_SLACK,
    DUPLICATE_IOU,
    EDGE_MARGIN,
    JOINING_ROUNDS,
    MOST_CUT_BOXES,
    OUTWARDS,
    SAME_OBJECT_IOU,
    Tiling,
    Window,
)
from shardline.tasks.prediction import Prediction


class _Detections(NamedTuple):
    """Parallel arrays with a row for each detection."""

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    windows: np.ndarray  # the corners of the tile that it was found in

    def take(self, rows: np.ndarray) -> "_Detections":
        return _Detections(*(field[rows] for field in self))


def merge_tiles(predictions: Mapping[Window, Prediction], shape: Size, tiling: Tiling, most: int) -> Prediction:
    """Each prediction's boxes are in 0–1 of its window. `shape` is the image's height and width."""
    parts = [_in_image(prediction, window, shape, tiling) for window, prediction in predictions.items()]
    found = _Detections(*map(np.concatenate, zip(*parts, strict=True)))
    found = found.take(np.argsort(-found.scores, kind="stable")[: 2 * most])
    boxes = (_joined(found, shape, EDGE_MARGIN * tiling.side) / np.tile(shape, 2)).clip(0, 1)
    rows = _without_duplicates(boxes, found.classes)[:most]
    return Prediction(class_ids=found.classes[rows], scores=found.scores[rows], boxes=boxes[rows])


def _in_image(prediction: Prediction, window: Window, shape: Size, tiling: Tiling) -> _Detections:
    """The detections that this window is trusted with."""
    origin = np.array([window.top, window.left])
    sides = np.array([window.height, window.width])
    boxes = np.tile(origin, 2) + np.tile(sides, 2) * prediction.boxes
    if sides.max() > tiling.side:  # the whole image
        trusted = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) > tiling.overlap
    else:
        top, bottom = _core(window.top, shape[0], tiling)
        left, right = _core(window.left, shape[1], tiling)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        trusted = ((centres >= (top, left)) & (centres <= (bottom, right))).all(axis=1)
    windows = np.broadcast_to([*origin, *(origin + sides)], boxes.shape)
    return _Detections(boxes, prediction.scores, prediction.class_ids, windows).take(trusted)


def _core(start: int, length: int, tiling: Tiling) -> tuple[float, float]:
    """Along one axis, the part of the tile at `start` that no other tile shows better."""
    starts = tiling.starts(length)
    place = starts.index(start)
    slack = CORE_SLACK * tiling.overlap
    low = 0.0
    high = float(length)
    if place > 0:
        low = (starts[place - 1] + tiling.side + start) / 2 - slack
    if place + 1 < len(starts):
        high = (start + tiling.side + starts[place + 1]) / 2 + slack
    return low, high


def _joined(found: _Detections, shape: Size, margin: float) -> np.ndarray:
    """The boxes, best first, with each edge that a tile cut moved out to where another tile sees the object end."""
    edges = found.boxes * OUTWARDS
    limits = found.windows * OUTWARDS
    is_cut = (limits < (0, 0, *shape)) & (edges > limits - margin)
    partners = np.indices(edges.shape)[0]  # for each edge, the box that it follows
    for row in np.flatnonzero(is_cut.any(axis=1))[:MOST_CUT_BOXES]:
        shown = _intersection(found.windows[row], found.windows)
        agrees = _iou(_intersection(found.boxes[row], shown), _intersection(found.boxes, shown)) > SAME_OBJECT_IOU
        same_object = agrees & (found.classes == found.classes[row])
        can_extend = same_object[:, None] & (limits > limits[row]) & is_cut[row]
        partners[row] = np.where(can_extend.any(axis=0), can_extend.argmax(axis=0), row)
    for _ in range(JOINING_ROUNDS):
        edges = np.maximum(edges, np.take_along_axis(edges, partners, axis=0))
    return edges * OUTWARDS


def _without_duplicates(boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The rows that greedy suppression keeps, of boxes that come best first."""
    kept = np.ones(len(boxes), bool)
    for row in range(len(boxes)):
        if kept[row]:
            later = slice(row + 1, None)
            kept[later] &= (classes[later] != classes[row]) | (_iou(boxes[row], boxes[later]) <= DUPLICATE_IOU)
    return np.flatnonzero(kept)


def _intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum(first * OUTWARDS, second * OUTWARDS) * OUTWARDS


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1)


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = _area(_intersection(first, second))
    return shared / np.maximum(_area(first) + _area(second) - shared, np.finfo(float).tiny)
