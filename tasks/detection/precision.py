"""The precision of one class's ranked detections, and what each image adds to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shardline.tasks.contributions import Contributions

RECALL_LEVELS = np.linspace(0, 1, 101)  # at which COCO reads the precision


@dataclass(frozen=True, eq=False)
class Ranking:
    """The detections of one class, best first. One that is not matched is a false alarm at every IoU threshold.

    Precision peaks only at hits, so it is worked out only at the matched ones, which are few.
    """

    true_images: np.ndarray  # the image of each true box that counts
    images: np.ndarray  # of each detection
    is_matched: np.ndarray
    # These two have a row for each IoU threshold, and a column for each matched detection.
    is_right: np.ndarray
    is_counted: np.ndarray  # as a hit or as a false alarm

    @cached_property
    def curves(self) -> np.ndarray:
        """For each threshold, the precision at `RECALL_LEVELS`. The class must have true boxes."""
        recalls = self._hits / len(self.true_images)
        reached_at = np.array([row.searchsorted(RECALL_LEVELS) for row in recalls])
        return np.take_along_axis(_with_zero_after(self._envelope), reached_at, axis=1)

    def earned_by_image(self, metrics: Iterable[slice], image_count: int) -> list[np.ndarray]:
        """What each image's detections earn, for each metric. A metric is the mean over a range of thresholds."""
        # A hit earns the precision of the next peak. Each detection also moves the precision of all peaks below it.
        is_peak = self.is_right & (self._precision == self._envelope)
        hits_at_last_peak = np.maximum.accumulate(np.where(is_peak, self._hits, 0), axis=1)
        leverage = np.diff(hits_at_last_peak, axis=1, prepend=0) / self._ranks
        gain = np.where(self.is_right, self._envelope + _sum_from_here_on(leverage), 0)
        cost = _sum_from_here_on(leverage * self._precision)
        earned_if_matched = gain - np.where(self.is_counted, cost, 0)
        earned_if_not = -_with_zero_after(cost)  # by how many matched detections come before

        matched_before = self.is_matched.cumsum()
        by_metric = []
        for thresholds in metrics:
            earned = earned_if_not[thresholds].mean(axis=0)[matched_before]
            earned[self.is_matched] = earned_if_matched[thresholds].mean(axis=0)
            by_metric.append(np.bincount(self.images, earned, image_count))
        return by_metric

    @cached_property
    def _hits(self) -> np.ndarray:
        return self.is_right.cumsum(axis=1)

    @cached_property
    def _ranks(self) -> np.ndarray:
        places = np.flatnonzero(self.is_matched)
        unmatched_before = places - np.arange(len(places))
        return np.maximum(unmatched_before + self.is_counted.cumsum(axis=1), 1)

    @cached_property
    def _precision(self) -> np.ndarray:
        return self._hits / self._ranks

    @cached_property
    def _envelope(self) -> np.ndarray:
        """The best precision at this recall or a higher one."""
        return np.maximum.accumulate(self._precision[:, ::-1], axis=1)[:, ::-1]


def precision_contributions(
    rankings: Iterable[Ranking], metrics: Mapping[str, slice], image_count: int
) -> dict[str, Contributions]:
    """The contributions of each metric, from a ranking for each class. An image and a class have at most one entry."""
    entries = bytearray()  # it grows in place, where joining arrays would hold everything twice
    class_scores: dict[str, list[float]] = {name: [] for name in metrics}
    for position, ranking in enumerate(rankings):
        has_boxes = len(ranking.true_images) > 0
        for name, thresholds in metrics.items():
            class_scores[name].append(ranking.curves[thresholds].mean() if has_boxes else np.nan)
        if has_boxes:
            entries += _entries(ranking, position, metrics, image_count).tobytes()

    table = np.frombuffer(entries, _entry_type(metrics))
    contributions = {}
    for name in metrics:
        scores = np.array(class_scores[name])
        is_present = ~np.isnan(scores)
        weights = is_present / max(is_present.sum(), 1)
        contributions[name] = Contributions(
            table["image"], table["class"], table[name], table["count"], scores, weights
        )
    return contributions


def _entries(ranking: Ranking, position: int, metrics: Mapping[str, slice], image_count: int) -> np.ndarray:
    """An entry for each image that has a true box of this class, or earns anything by it."""
    counts = np.bincount(ranking.true_images, minlength=image_count)
    earned = ranking.earned_by_image(metrics.values(), image_count)
    images = np.flatnonzero(np.any([counts, *earned], axis=0))
    entries = np.empty(len(images), _entry_type(metrics))
    entries["image"] = images
    entries["class"] = position
    entries["count"] = counts[images]
    for name, by_image in zip(metrics, earned, strict=True):
        entries[name] = by_image[images]
    return entries


def _entry_type(metrics: Iterable[str]) -> np.dtype:
    earned = [(name, np.float64) for name in metrics]
    return np.dtype([("image", np.int32), ("class", np.int32), ("count", np.int32), *earned])


def _sum_from_here_on(values: np.ndarray) -> np.ndarray:
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]


def _with_zero_after(values: np.ndarray) -> np.ndarray:
    return np.hstack([values, np.zeros((len(values), 1))])
