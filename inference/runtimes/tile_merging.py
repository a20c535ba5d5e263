"""Merge the detections of an image's tiles. Boxes are in pixels of the image, until the end.

`models/graph/merging.py` does the same in TensorFlow's ops, for the SavedModel and for the ONNX and OpenVINO files that
are traced from it. This form is for a TFLite file, which holds one tile's network and runs without TensorFlow. The two
share their constants, and a test holds them to the same results.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shardline.core.data.instances import Appearance, Instances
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
from shardline.tasks.detection.tables import concatenate


def merge_tiles(predictions: Mapping[Window, Instances], shape: Size, tiling: Tiling, most: int) -> Instances:
    """Each prediction's boxes are in 0–1 of its window. `shape` is the image's height and width."""
    found = concatenate(list(predictions.values()))
    assert found.scores is not None
    counts = list(map(len, predictions.values()))
    corners = [(top, left, top + height, left + width) for top, left, height, width in predictions]
    windows = np.repeat(corners, counts, axis=0)  # the one that each detection was found in
    boxes = np.tile(windows[:, :2], 2) + np.tile(windows[:, 2:] - windows[:, :2], 2) * found.corners

    by_window = zip(np.split(boxes, np.cumsum(counts)[:-1]), predictions, strict=True)
    rows = np.flatnonzero(np.concatenate([_is_trusted(own, window, shape, tiling) for own, window in by_window]))
    rows = rows[np.argsort(-found.scores[rows], kind="stable")[: 2 * most]]
    joined = _joined(boxes[rows], found.classes[rows], windows[rows], shape, EDGE_MARGIN * tiling.side)
    joined = (joined / np.tile(shape, 2)).clip(0, 1)
    appearances = [own.appearance for own in predictions.values() if own.appearance]
    means = [np.mean(values, axis=0) for values in zip(*appearances, strict=True)]
    appearance = Appearance(float(means[0]), means[1]) if means else None
    return replace(found[rows], boxes=joined, appearance=appearance)[
        _without_duplicates(joined, found.classes[rows])[:most]
    ]


def _is_trusted(boxes: np.ndarray, window: Window, shape: Size, tiling: Tiling) -> np.ndarray:
    """A tile is trusted with the boxes whose centre is in its core, and the whole image with the large ones."""
    if max(window.height, window.width) > tiling.side:
        return (boxes[:, 2:] - boxes[:, :2]).max(axis=1) > tiling.overlap
    top, bottom = _core(window.top, shape[0], tiling)
    left, right = _core(window.left, shape[1], tiling)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((centres >= (top, left)) & (centres <= (bottom, right))).all(axis=1)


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


def _joined(boxes: np.ndarray, classes: np.ndarray, windows: np.ndarray, shape: Size, margin: float) -> np.ndarray:
    """The boxes, best first, with each edge that a tile cut moved out to where another tile sees the object end."""
    edges = boxes * OUTWARDS
    limits = windows * OUTWARDS
    is_cut = (limits < (0, 0, *shape)) & (edges > limits - margin)
    partners = np.indices(edges.shape)[0]  # for each edge, the box that it follows
    for row in np.flatnonzero(is_cut.any(axis=1))[:MOST_CUT_BOXES]:
        shown = _intersection(windows[row], windows)
        agrees = _iou(_intersection(boxes[row], shown), _intersection(boxes, shown)) > SAME_OBJECT_IOU
        same_object = agrees & (classes == classes[row])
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
