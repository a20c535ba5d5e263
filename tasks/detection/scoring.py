"""A detector's scores, from its matches. Its average precision is that of pycocotools."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.contributions import Contributions
from shardline.tasks.detection.matching import ANY_SIZE, CONDITION_BITS, SIZE_BITS, SIZES, ClassMatches, match_boxes
from shardline.tasks.detection.precision import Ranking, precision_contributions
from shardline.tasks.detection.review import review_boxes
from shardline.tasks.detection.tables import Reshape, by_boxes
from shardline.tasks.detection.thresholds import best_thresholds
from shardline.tasks.matches import Matches
from shardline.tasks.review import Review
from shardline.tasks.scores import Figures, Scores

# Each metric's range among the IoU thresholds 0.50, 0.55, … 0.95.
METRICS = {"AP": slice(None), "AP50": slice(0, 1), "AP75": slice(5, 6)}


class BoxMatches(Matches):
    def __init__(
        self,
        examples: Sequence[Example],
        predictions: Sequence[Instances],
        labels: LabelMap,
        reshape: Reshape = by_boxes,
    ) -> None:
        super().__init__(examples, labels)
        self._predictions = predictions
        self._reshape = reshape
        self._by_class = dict(zip(labels, match_boxes(examples, predictions, labels, reshape), strict=True))

    @cached_property
    def scores(self) -> Scores:
        curves = self._curves(ANY_SIZE)
        overall = _figures(list(curves.values()))
        per_class = {class_id: _figures([]) for class_id in self.labels}
        per_class |= {class_id: _figures([class_curves]) for class_id, class_curves in curves.items()}
        return Scores(
            overall=overall,
            per_class=per_class,
            counts={class_id: len(matches.truths) for class_id, matches in self._by_class.items()},
            rank=((overall["AP"] or 0) + (overall["AP50"] or 0)) / 2,
            curves={class_id: class_curves[0].tolist() for class_id, class_curves in curves.items()},
        )

    def by_size(self) -> dict[str, Figures]:
        return {size: _figures(list(self._curves(size).values())) for size in SIZES if size != ANY_SIZE}

    def thresholds(self) -> dict[int, float]:
        return dict(zip(self.labels, best_thresholds(list(self._by_class.values())), strict=True))

    def review(self, thresholds: Mapping[int, float]) -> Review:
        return review_boxes(self.examples, self._predictions, self.labels, thresholds, self._reshape)

    def _contributions(self, images: np.ndarray, labels: LabelMap) -> dict[str, Contributions]:
        positions = np.full(len(self.examples), -1)
        positions[images] = np.arange(len(images))
        rankings = (_within(_ranking(self._by_class[class_id], ANY_SIZE), positions) for class_id in labels)
        return precision_contributions(rankings, METRICS, len(images))

    def _curves(self, size: str) -> dict[int, np.ndarray]:
        """`Ranking.curves` of each class that has true boxes of this size."""
        rankings = ((class_id, _ranking(matches, size)) for class_id, matches in self._by_class.items())
        return {class_id: ranking.curves for class_id, ranking in rankings if len(ranking.true_images)}


def _figures(curves: list[np.ndarray]) -> Figures:
    """The mean over the classes whose curves these are."""
    if not curves:
        return dict.fromkeys(METRICS)
    by_class = np.array(curves)
    return {name: float(by_class[:, thresholds].mean()) for name, thresholds in METRICS.items()}


def _ranking(of_class: ClassMatches, size: str) -> Ranking:
    truths, detections, matches = of_class
    takes_part = detections["is_matched"] | ((detections["sizes"] & SIZE_BITS[size]) > 0)
    bits = CONDITION_BITS[size][:, np.newaxis]
    return Ranking(
        true_images=truths["image"][(truths["sizes"] & SIZE_BITS[size]) > 0],
        images=detections["image"][takes_part],
        is_matched=detections["is_matched"][takes_part],
        is_right=(matches["right"] & bits) > 0,
        is_counted=(matches["counted"] & bits) > 0,
    )


def _within(ranking: Ranking, positions: np.ndarray) -> Ranking:
    """The ranking on some of the images. `positions` has each image's place among those, or -1."""
    true_images = positions[ranking.true_images]
    images = positions[ranking.images]
    stays = images >= 0
    match_stays = stays[ranking.is_matched]
    return Ranking(
        true_images=true_images[true_images >= 0],
        images=images[stays],
        is_matched=ranking.is_matched[stays],
        is_right=ranking.is_right[:, match_stays],
        is_counted=ranking.is_counted[:, match_stays],
    )
