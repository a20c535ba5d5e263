"""A score taken apart by image and class, so that resampling it is a matter of sums."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

RECALL_LEVELS = np.linspace(0, 1, 101)  # at which COCO reads the precision


@dataclass(frozen=True, eq=False)
class Credits:
    """What each image adds to one metric. A class's score is its sum of `earned` over its sum of `counts`.

    That is exact for recall. For AP it is the first-order expansion in the images' weights, and it reads the precision
    at every recall, while `class_scores` reads it at COCO's levels.
    """

    # These four are parallel. An image and a class can have any number of entries.
    images: np.ndarray  # positions among the examples
    classes: np.ndarray  # positions among the labels
    earned: np.ndarray
    counts: np.ndarray  # true boxes or images

    class_scores: np.ndarray  # NaN for a class with nothing to count
    class_weights: np.ndarray  # each class's share of the overall score

    @property
    def overall(self) -> float:
        # Rounded, because a perfect score should be 1 even where the weights add up to a hair less.
        return round(float(np.nansum(self.class_scores * self.class_weights)), 12)

    @property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.classes, self.counts, len(self.class_scores)).astype(int)

    @property
    def item_weights(self) -> np.ndarray:
        """For each class, the share of the overall score that one of its true boxes or images has."""
        return self.class_weights / np.maximum(self.class_counts, 1)

    @classmethod
    def mean(cls, parts: list[Self]) -> Self:
        """The mean of several metrics whose entries are the same."""
        first = parts[0]
        earned = np.mean([part.earned for part in parts], axis=0)
        class_scores = np.mean([part.class_scores for part in parts], axis=0)
        return cls(first.images, first.classes, earned, first.counts, class_scores, first.class_weights)


class TrueItems(NamedTuple):
    """Parallel arrays with an entry for each true box, or each classified image, that counts."""

    images: np.ndarray
    classes: np.ndarray


class Matches(NamedTuple):
    """Parallel arrays that say how each detection fared at one IoU threshold."""

    images: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    is_right: np.ndarray
    is_ignored: np.ndarray


def accuracy_credits(truths: TrueItems, is_right: np.ndarray, class_count: int) -> Credits:
    """Accuracy, and each class's recall."""
    class_counts = np.bincount(truths.classes, minlength=class_count)
    with np.errstate(invalid="ignore"):
        recalls = np.bincount(truths.classes, is_right, class_count) / class_counts
    class_weights = class_counts / max(len(is_right), 1)
    counts = np.ones(len(is_right))
    return Credits(truths.images, truths.classes, is_right.astype(float), counts, recalls, class_weights)


def precision_credits(truths: TrueItems, matches: Matches, class_count: int) -> Credits:
    """Average precision at one IoU threshold. The entries are the detections, followed by the true boxes."""
    class_counts = np.bincount(truths.classes, minlength=class_count)
    order = np.lexsort((-matches.scores, matches.classes))
    order = order[~matches.is_ignored[order]]
    starts = np.searchsorted(matches.classes[order], np.arange(class_count + 1))
    earned = np.zeros(len(matches.scores))
    class_scores = np.full(class_count, np.nan)
    for position in np.flatnonzero(class_counts):
        ranked = order[starts[position] : starts[position + 1]]
        class_scores[position], earned[ranked] = _one_class(matches.is_right[ranked], class_counts[position])
    is_present = class_counts > 0
    return Credits(
        images=np.concatenate([matches.images, truths.images]),
        classes=np.concatenate([matches.classes, truths.classes]),
        earned=np.concatenate([earned, np.zeros(len(truths.images))]),
        counts=np.concatenate([np.zeros(len(earned)), np.ones(len(truths.images))]),
        class_scores=class_scores,
        class_weights=is_present / max(is_present.sum(), 1),
    )


def _one_class(is_right: np.ndarray, true_boxes: int) -> tuple[float, np.ndarray]:
    """COCO's AP of detections that come best first, and what each of them earns."""
    ranks = np.arange(1, len(is_right) + 1)
    hits = is_right.cumsum()
    precision = hits / ranks
    envelope = np.maximum.accumulate(precision[::-1])[::-1]  # the best precision at this recall or a higher one
    reached_at = (hits / true_boxes).searchsorted(RECALL_LEVELS)
    average_precision = envelope[reached_at[reached_at < len(ranks)]].sum() / len(RECALL_LEVELS)

    # A hit earns the precision of the next peak. Each detection also moves the precision of all peaks below it.
    is_peak = is_right & (precision == envelope)
    leverage = np.zeros(len(ranks))
    leverage[is_peak] = np.diff(hits[is_peak], prepend=0) / ranks[is_peak]
    gain_if_right = envelope + _sum_from_here_on(leverage)
    cost = _sum_from_here_on(leverage * precision)
    return average_precision, np.where(is_right, gain_if_right, 0) - cost


def _sum_from_here_on(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum()[::-1]
