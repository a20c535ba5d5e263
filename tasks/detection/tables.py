"""True boxes and detections as arrays, a batch of images at a time, and the pairs of them that overlap."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.matches import class_positions

LEAST_IOU = 0.5
# These two bound the memory.
BOXES_IN_A_BATCH = 50_000
IOUS_AT_A_TIME = 1_000_000


class BoxTable(NamedTuple):
    """The instances of several images, one after the other, and where each row comes from."""

    instances: Instances
    images: np.ndarray  # positions among the examples
    rows: np.ndarray  # positions among the image's own instances
    classes: np.ndarray  # positions among the labels
    image_sizes: np.ndarray  # height and width
    shapes: np.ndarray  # what overlaps: left, top, width and height in pixels, or else COCO's run lengths
    areas: np.ndarray  # of those, in pixels

    def where(self, is_kept: np.ndarray) -> "BoxTable":
        return BoxTable(self.instances[is_kept], *(column[is_kept] for column in self[1:]))

    @property
    def scores(self) -> np.ndarray:
        return np.asarray(self.instances.scores, np.float64)

    @property
    def is_crowd(self) -> np.ndarray:
        return np.zeros(len(self.rows), bool) if self.instances.crowd is None else self.instances.crowd

    @property
    def is_region(self) -> np.ndarray:
        """Such a row is ignored for every class."""
        return self.is_crowd & (False if self.instances.difficult is None else self.instances.difficult)


Reshape = Callable[[BoxTable], BoxTable]  # gives a table other shapes than its boxes


def by_boxes(table: BoxTable) -> BoxTable:
    return table


class Overlaps(NamedTuple):
    """Parallel arrays with an entry for each detection and true box of one image whose IoU reaches `LEAST_IOU`."""

    detections: np.ndarray  # positions in the batch's table
    truths: np.ndarray
    ious: np.ndarray

    def at(self, entries: np.ndarray) -> "Overlaps":
        return Overlaps(*(column[entries] for column in self))


def batches(
    examples: Sequence[Example], predictions: Iterable[Instances], labels: LabelMap
) -> Iterator[tuple[BoxTable, BoxTable]]:
    """The true boxes and the detections. A class outside `labels` has the position `len(labels)`."""
    pending: list[Instances] = []
    boxes = 0
    for end, (example, prediction) in enumerate(zip(examples, predictions, strict=True), start=1):
        pending.append(prediction)
        boxes += len(example.instances) + len(prediction)
        if boxes >= BOXES_IN_A_BATCH or end == len(examples):
            start = end - len(pending)
            batch = examples[start:end]
            truths = [example.instances for example in batch]
            yield _table(truths, batch, start, labels), _table(pending, batch, start, labels)
            pending = []
            boxes = 0


def _table(by_image: list[Instances], examples: Sequence[Example], first_image: int, labels: LabelMap) -> BoxTable:
    instances = concatenate(by_image)
    counts = list(map(len, by_image))
    images = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(len(images)) - (np.cumsum(counts) - counts)[images]
    sizes = np.array([(example.height, example.width) for example in examples])[images]
    heights, widths = sizes.T
    ymin, xmin, ymax, xmax = instances.corners.T.astype(np.float64)
    rectangles = np.column_stack([xmin * widths, ymin * heights, (xmax - xmin) * widths, (ymax - ymin) * heights])
    rectangles = rectangles.round(6)  # so that an IoU of exactly 0.5 stays exact
    classes = class_positions(instances.classes, labels)
    areas = np.maximum(rectangles[:, 2] * rectangles[:, 3], 0)
    return BoxTable(instances, first_image + images, rows, classes, sizes, rectangles, areas)


def concatenate(parts: Sequence[Instances]) -> Instances:
    """Their rows, one after the other. Where only some parts have a column, the others get zeros or None."""
    joined: dict[str, Any] = {}
    for name in Instances.__match_args__:
        columns = [getattr(part, name) for part in parts]
        if given := [column for column in columns if column is not None]:
            shape = max(map(len, parts)), *given[0].shape[1:]
            blank = np.full(shape, None if given[0].dtype.hasobject else 0, given[0].dtype)
            filled = [blank[: len(part)] if own is None else own for part, own in zip(parts, columns, strict=True)]
            joined[name] = np.concatenate(filled)
    return Instances(**joined)


def find_overlaps(truths: BoxTable, detections: BoxTable) -> Overlaps:
    """As in COCO, the IoU with a crowd is the share of the detection that lies inside it."""
    is_crowd = truths.is_crowd
    found = [Overlaps(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for true_rows, detected_rows in _blocks(truths, detections):
        shapes = detections.shapes[detected_rows], truths.shapes[true_rows]
        ious = mask.iou(*(own.tolist() if own.dtype.hasobject else own for own in shapes), is_crowd[true_rows])
        rows, columns = np.nonzero(ious >= LEAST_IOU)
        found.append(Overlaps(detected_rows.start + rows, true_rows.start + columns, ious[rows, columns]))
    return Overlaps(*map(np.concatenate, zip(*found, strict=True)))


def _blocks(truths: BoxTable, detections: BoxTable) -> Iterator[tuple[slice, slice]]:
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
