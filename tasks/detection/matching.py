"""COCO's matching, for all its IoU thresholds and sizes in one pass, with no limit on the detections of an image.

A *condition* is one size with one threshold. Each of the 40 has a bit, so one integer says under which of them a
detection is right.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.detection.tables import BoxTable, Overlaps, Reshape, assign_greedily, batches, find_overlaps

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
ANY_SIZE = "any"
# The range of a box's area, in pixels of the original image. Both ends belong to it.
SIZES = {ANY_SIZE: (0, math.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}

SIZE_BITS = {size: 1 << position for position, size in enumerate(SIZES)}
# Of each size, a bit for each threshold.
CONDITION_BITS = {
    size: 1 << (position * len(IOU_THRESHOLDS) + np.arange(len(IOU_THRESHOLDS))) for position, size in enumerate(SIZES)
}

_TRUTH = np.dtype([("image", np.int32), ("sizes", np.uint8)])
_DETECTION = np.dtype([("image", np.int32), ("score", np.float32), ("sizes", np.uint8), ("is_matched", bool)])
_MATCH = np.dtype([("score", np.float32), ("right", np.int64), ("counted", np.int64)])


class ClassMatches(NamedTuple):
    """How the detections of one class fared. Most match nothing under any condition, and take only ten bytes."""

    truths: np.ndarray  # of _TRUTH, without the ignored ones
    detections: np.ndarray  # of _DETECTION, best first
    matches: np.ndarray  # of _MATCH, for each of those that `is_matched`: where it is right, and where it counts at all


class _ByClass:
    """Collects the rows of a table by class, and never holds a second copy of them."""

    def __init__(self, row_type: np.dtype, class_count: int) -> None:
        self._row_type = row_type
        self._buffers = [bytearray() for _ in range(class_count)]

    def add(self, classes: np.ndarray, *columns: np.ndarray) -> None:
        """Rows of a class past the last one are dropped."""
        order = classes.argsort(kind="stable")
        rows = np.rec.fromarrays([column[order] for column in columns], self._row_type).view(np.ndarray)
        starts = classes[order].searchsorted(np.arange(len(self._buffers) + 1))
        for position in np.flatnonzero(np.diff(starts)):
            self._buffers[position] += rows[starts[position] : starts[position + 1]].tobytes()

    def tables(self) -> list[np.ndarray]:
        return [np.frombuffer(buffer, self._row_type) for buffer in self._buffers]

    def tables_best_first(self) -> list[np.ndarray]:
        """Equal scores stay in the order of the images, as in pycocotools."""
        tables = self.tables()
        for table in tables:
            table[:] = table.take((-table["score"]).argsort(kind="stable"))
        return tables


def match_boxes(
    examples: Sequence[Example], predictions: Iterable[Instances], labels: LabelMap, reshape: Reshape
) -> list[ClassMatches]:
    """The matches of each of `labels`. It goes through the predictions once, and keeps none of their boxes."""
    all_truths = _ByClass(_TRUTH, len(labels))
    all_detections = _ByClass(_DETECTION, len(labels))
    all_matches = _ByClass(_MATCH, len(labels))
    for tables in batches(examples, predictions, labels):
        truths, detections = map(reshape, tables)
        counts = ~truths.instances.ignored
        true_sizes = np.where(counts, _sizes(truths.areas), 0)
        all_truths.add(truths.classes[counts], truths.images[counts], true_sizes[counts])

        sizes = _sizes(detections.areas)
        scores = detections.scores
        right, ignored = _match_batch(truths, detections, _conditions_of(true_sizes))
        matched = (right | ignored) > 0
        all_detections.add(detections.classes, detections.images, scores, sizes, matched)
        # Where a detection matches nothing, it is a false alarm only among boxes of its own size.
        counted = right[matched] | (_conditions_of(sizes[matched]) & ~ignored[matched])
        all_matches.add(detections.classes[matched], scores[matched], right[matched], counted)
    ranked = all_detections.tables_best_first(), all_matches.tables_best_first()
    return list(map(ClassMatches, all_truths.tables(), *ranked))


def _match_batch(truths: BoxTable, detections: BoxTable, counts_under: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each detection, the conditions under which it matches a box that counts, and one that is ignored.

    `counts_under` has the conditions under which each true box counts.
    """
    overlaps = find_overlaps(truths, detections)
    is_same_class = detections.classes[overlaps.detections] == truths.classes[overlaps.truths]
    overlaps = overlaps.at(is_same_class | truths.is_region[overlaps.truths])

    # Each overlap is offered twice: where its box counts, and where it is ignored, which is the last resort.
    is_last_resort = np.repeat([False, True], len(overlaps.ious))
    offers = Overlaps(*(np.tile(column, 2) for column in overlaps))
    suitable = np.where(is_last_resort, ~counts_under[offers.truths], counts_under[offers.truths])
    conditions = suitable & _conditions_reached(offers.ious)

    # The last key decides first. Of equal IoUs, pycocotools takes the later box.
    scores = detections.scores[offers.detections]
    order = np.lexsort((-offers.truths, -offers.ious, is_last_resort, offers.detections, -scores))
    taken = np.empty_like(conditions)
    taken[order] = assign_greedily(offers.at(order), conditions[order], truths.is_crowd)

    right = np.zeros(len(detections.scores), np.int64)
    ignored = np.zeros_like(right)
    np.bitwise_or.at(right, overlaps.detections, taken[~is_last_resort])
    np.bitwise_or.at(ignored, overlaps.detections, taken[is_last_resort])
    return right, ignored


def _sizes(areas: np.ndarray) -> np.ndarray:
    """The `SIZE_BITS` that each box has."""
    sizes = np.zeros(len(areas), np.uint8)
    for size, (least, most) in SIZES.items():
        sizes |= np.where((least <= areas) & (areas <= most), np.uint8(SIZE_BITS[size]), np.uint8(0))
    return sizes


def _conditions_of(sizes: np.ndarray) -> np.ndarray:
    """For each set of `SIZE_BITS`, all the conditions with one of those sizes."""
    conditions = np.zeros(len(sizes), np.int64)
    for size, bits in CONDITION_BITS.items():
        conditions |= np.where(sizes & SIZE_BITS[size], bits.sum(), 0)
    return conditions


def _conditions_reached(ious: np.ndarray) -> np.ndarray:
    """For each IoU, all the conditions whose threshold it reaches."""
    up_to_threshold = np.sum(list(CONDITION_BITS.values()), axis=0).cumsum()
    return up_to_threshold[IOU_THRESHOLDS.searchsorted(ious, "right") - 1]
