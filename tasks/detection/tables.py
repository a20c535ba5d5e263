"""True boxes and detections as arrays, a batch of images at a time, and the pairs of them that overlap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain
from typing import NamedTuple

import numpy as np
from pycocotools import mask

from shardline.core.data.dataset import Box, Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.matches import class_positions

LEAST_IOU = 0.5
# These two bound the memory.
BOXES_IN_A_BATCH = 50_000
IOUS_AT_A_TIME = 1_000_000


class Truths(NamedTuple):
    """Parallel arrays, in the order of the images."""

    images: np.ndarray  # positions among the examples
    rows: np.ndarray  # positions among the example's boxes
    classes: np.ndarray  # positions among the labels
    rectangles: np.ndarray  # left, top, width and height in pixels
    is_crowd: np.ndarray
    is_ignored: np.ndarray
    is_region: np.ndarray  # to ignore, for every class


class Detections(NamedTuple):
    """Parallel arrays as in `Truths`. `rows` are positions in the prediction."""

    images: np.ndarray
    rows: np.ndarray
    classes: np.ndarray
    rectangles: np.ndarray
    scores: np.ndarray

    def where(self, is_kept: np.ndarray) -> "Detections":
        return Detections(*(column[is_kept] for column in self))


class Overlaps(NamedTuple):
    """Parallel arrays with an entry for each detection and true box of one image whose IoU reaches `LEAST_IOU`."""

    detections: np.ndarray  # positions in the batch's table
    truths: np.ndarray
    ious: np.ndarray

    def at(self, entries: np.ndarray) -> "Overlaps":
        return Overlaps(*(column[entries] for column in self))


def batches(
    examples: Sequence[Example], predictions: Iterable[Instances], labels: LabelMap
) -> Iterator[tuple[Truths, Detections]]:
    """A class outside `labels` has the position `len(labels)`."""
    pending: list[Instances] = []
    boxes = 0
    for end, (example, prediction) in enumerate(zip(examples, predictions, strict=True), start=1):
        pending.append(prediction)
        boxes += len(example.boxes) + len(prediction)
        if boxes >= BOXES_IN_A_BATCH or end == len(examples):
            start = end - len(pending)
            batch = examples[start:end]
            yield _truths(batch, start, labels), _detections(batch, pending, start, labels)
            pending = []
            boxes = 0


def _truths(examples: Sequence[Example], first_image: int, labels: LabelMap) -> Truths:
    images, rows = _images_and_rows([len(example.boxes) for example in examples])
    boxes = chain.from_iterable(example.boxes for example in examples)
    table = np.fromiter(chain.from_iterable(boxes), np.float64).reshape(-1, len(Box._fields))
    class_ids, is_difficult, is_crowd = table[:, 4:].T.astype(np.int64)
    return Truths(
        images=first_image + images,
        rows=rows,
        classes=class_positions(class_ids, labels),
        rectangles=_rectangles(table[:, :4], examples, images),
        is_crowd=is_crowd > 0,
        is_ignored=(is_difficult | is_crowd) > 0,
        is_region=(is_difficult & is_crowd) > 0,
    )


def _detections(
    examples: Sequence[Example], predictions: list[Instances], first_image: int, labels: LabelMap
) -> Detections:
    images, rows = _images_and_rows([len(prediction) for prediction in predictions])
    corners = np.concatenate([np.asarray(prediction.boxes) for prediction in predictions], dtype=np.float64)
    return Detections(
        images=first_image + images,
        rows=rows,
        classes=class_positions(np.concatenate([prediction.classes for prediction in predictions]), labels),
        rectangles=_rectangles(corners, examples, images),
        scores=np.concatenate([np.asarray(prediction.scores) for prediction in predictions], dtype=np.float64),
    )


def concatenate(parts: Sequence[Instances]) -> Instances:
    """Their rows, one after the other. There is at least one part, and all have the same columns."""
    names = [column.name for column in fields(Instances) if getattr(parts[0], column.name) is not None]
    return Instances(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def _images_and_rows(counts: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """For each box of images that have so many: the position of its image, and its own in that image."""
    images = np.repeat(np.arange(len(counts)), counts)
    starts = np.cumsum(counts) - counts
    return images, np.arange(len(images)) - starts[images]


def _rectangles(corners: np.ndarray, examples: Sequence[Example], images: np.ndarray) -> np.ndarray:
    heights = np.array([example.height for example in examples])[images]
    widths = np.array([example.width for example in examples])[images]
    ymin, xmin, ymax, xmax = corners.T
    rectangles = np.column_stack([xmin * widths, ymin * heights, (xmax - xmin) * widths, (ymax - ymin) * heights])
    return rectangles.round(6)  # so that an IoU of exactly 0.5 stays exact


def find_overlaps(truths: Truths, detections: Detections) -> Overlaps:
    """As in COCO, the IoU with a crowd is the share of the detection that lies inside it."""
    found = [Overlaps(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for true_rows, detected_rows in _blocks(truths, detections):
        ious = mask.iou(detections.rectangles[detected_rows], truths.rectangles[true_rows], truths.is_crowd[true_rows])
        rows, columns = np.nonzero(ious >= LEAST_IOU)
        found.append(Overlaps(detected_rows.start + rows, true_rows.start + columns, ious[rows, columns]))
    return Overlaps(*map(np.concatenate, zip(*found, strict=True)))


def _blocks(truths: Truths, detections: Detections) -> Iterator[tuple[slice, slice]]:
    """Each image's true boxes with its detections. Those of a crowded image come in several parts."""
    images, true_starts, true_counts = np.unique(truths.images, return_index=True, return_counts=True)
    starts = detections.images.searchsorted(images, "left")
    ends = detections.images.searchsorted(images, "right")
    for true_start, true_count, start, end in np.column_stack([true_starts, true_counts, starts, ends]).tolist():
        step = max(IOUS_AT_A_TIME // true_count, 1)
        for first in range(start, end, step):
            yield slice(true_start, true_start + true_count), slice(first, min(first + step, end))


def assign_greedily(offers: Overlaps, conditions: np.ndarray, is_crowd: np.ndarray) -> np.ndarray:
    """Go through the offers in order, and pair each detection and true box that are both still free.

    Each bit of an offer's `conditions` stands for a separate assignment in which the offer is made. The result has the
    bits of those in which it was taken. A crowd stays free for any number of detections.
    """
    crowds = is_crowd.tolist()
    busy_truths = [0] * len(crowds)
    busy_detections = [0] * (offers.detections.max(initial=0) + 1)
    taken = []
    for detection, truth, bits in zip(
        offers.detections.tolist(), offers.truths.tolist(), conditions.tolist(), strict=True
    ):
        free_bits = bits & ~(busy_detections[detection] | busy_truths[truth])
        busy_detections[detection] |= free_bits
        if not crowds[truth]:
            busy_truths[truth] |= free_bits
        taken.append(free_bits)
    return np.array(taken, np.int64)
