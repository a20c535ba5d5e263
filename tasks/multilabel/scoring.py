"""A multi-label classifier's scores. Both are means over the labels that occur, and equal scikit-learn's."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.contributions import Contributions
from shardline.tasks.detection.precision import RECALL_LEVELS
from shardline.tasks.matches import Matches, class_positions
from shardline.tasks.review import PAIR, Review
from shardline.tasks.scores import Scores

EVEN_ODDS = 0.5
LEAST_IMAGES_FOR_OWN_THRESHOLD = 5


class LabelMatches(Matches):
    """F1 is at the thresholds that are best on these images, until it is told to `use` others."""

    def __init__(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> None:
        super().__init__(examples, labels)
        shape = len(examples), len(labels) + 1  # the last column takes the classes outside `labels`
        is_true, scores = np.zeros(shape, bool), np.zeros(shape, np.float32)
        for image, (example, prediction) in enumerate(zip(examples, predictions, strict=True)):
            is_true[image, class_positions(example.instances.classes, labels)] = True
            scores[image, class_positions(prediction.classes, labels)] = prediction.scores
        self._is_true = dict(zip(labels, is_true.T, strict=False))
        self._scores = dict(zip(labels, scores.T, strict=False))
        self._in_use = self.thresholds()

    def use(self, thresholds: Mapping[int, float]) -> None:
        self._in_use |= thresholds

    @cached_property
    def scores(self) -> Scores:
        precision, f1 = self.contributions["mAP"], self.contributions["F1"]
        counts = dict(zip(self.labels, precision.class_counts.tolist(), strict=True))
        rows = zip(self.labels, precision.class_scores.tolist(), f1.class_scores.tolist(), strict=True)
        per_class = {key: {"AP": ap if counts[key] else None, "F1": f if counts[key] else None} for key, ap, f in rows}
        overall = {name: own.overall if any(counts.values()) else None for name, own in self.contributions.items()}
        return Scores(
            overall=overall,
            per_class=per_class,
            counts=counts,
            rank=precision.overall + self._tie_breaker(),
            curves={key: _curve(self._is_true[key], self._scores[key]) for key in self.labels if counts[key]},
        )

    def _tie_breaker(self) -> float:
        """Far less than one image can add. It prefers the surer of two models that rank the images alike."""
        errors = [np.abs(self._is_true[key] - self._scores[key]).mean() for key in self.labels]
        return float(1 - np.mean(errors)) / (len(self.examples) ** 2 * len(self.labels))

    def thresholds(self) -> dict[int, float]:
        return {key: _best_threshold(self._is_true[key], self._scores[key]) for key in self.labels}

    def review(self, thresholds: Mapping[int, float]) -> Review:
        is_true, scores = (np.column_stack(list(columns.values())) for columns in (self._is_true, self._scores))
        is_answer = scores >= [thresholds.get(key, EVEN_ODDS) for key in self.labels]
        images, positions = where = np.nonzero(is_true | is_answer)
        pairs = np.empty(len(images), PAIR)
        pairs["image"] = images
        pairs["truth"] = np.where(is_true[where], positions, len(self.labels))
        pairs["answer"] = np.where(is_answer[where], positions, len(self.labels))
        pairs["score"] = (scores * is_answer)[where]
        return Review(self.examples, list(self.labels.values()), pairs)

    def _contributions(self, images: np.ndarray, labels: LabelMap) -> dict[str, Contributions]:
        def of(earned_by: Callable[[np.ndarray, int], np.ndarray]) -> Contributions:
            is_true = np.array([self._is_true[key][images] for key in labels]).reshape(len(labels), len(images))
            occurring = np.flatnonzero(is_true.any(axis=1))
            earned = np.zeros(is_true.shape)
            for position, key in zip(occurring, np.array(list(labels))[occurring].tolist(), strict=True):
                earned[position] = earned_by(is_true[position], key)
            with np.errstate(invalid="ignore"):
                class_scores = earned.sum(axis=1) / is_true.sum(axis=1)
            classes, own_images = where = np.nonzero(is_true | (earned != 0))
            weights = np.isfinite(class_scores) / max(len(occurring), 1)
            return Contributions(own_images, classes, earned[where], is_true[where] * 1.0, class_scores, weights)

        return {
            "mAP": of(lambda is_true, key: _earned_precision(is_true, self._scores[key][images])),
            "F1": of(lambda is_true, key: _earned_f1(is_true, self._scores[key][images] >= self._in_use[key])),
        }


def _ranking(is_true: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct scores from the highest down, each image's place among them, and the hits and images up to each."""
    distinct, places = np.unique(-scores, return_inverse=True)
    return -distinct, places, np.bincount(places, is_true).cumsum(), np.bincount(places).cumsum()


def _earned_precision(is_true: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A true label earns the precision at its score. Each image also moves the precision of all true ones below it."""
    _, places, hits, ranks = _ranking(is_true, scores)
    precision = hits / ranks
    leverage = np.diff(hits, prepend=0) / ranks
    gain, cost = (values[::-1].cumsum()[::-1] for values in (leverage, leverage * precision))
    return np.asarray(is_true * (precision + gain)[places] - cost[places])


def _earned_f1(is_true: np.ndarray, is_answer: np.ndarray) -> np.ndarray:
    """The first-order expansion in the images' weights, scaled so that it adds up to F1 for each true label."""
    hits, mentions = 2.0 * (is_true & is_answer), 1.0 * is_true + is_answer
    f1 = hits.sum() / mentions.sum()
    return np.asarray(f1 * is_true + is_true.sum() * (hits - f1 * mentions) / mentions.sum())


def _curve(is_true: np.ndarray, scores: np.ndarray) -> list[float]:
    _, _, hits, ranks = _ranking(is_true, scores)
    reached_at = (hits / hits[-1]).searchsorted(RECALL_LEVELS)
    return list(np.maximum.accumulate((hits / ranks)[::-1])[::-1][reached_at].tolist())


def _best_threshold(is_true: np.ndarray, scores: np.ndarray) -> float:
    """Midway between the last image that the best F1 keeps and the next. A few images cannot better even odds."""
    if is_true.sum() < LEAST_IMAGES_FOR_OWN_THRESHOLD:
        return EVEN_ODDS
    distinct, _, hits, ranks = _ranking(is_true, scores)
    last_kept = int(np.argmax(hits / (ranks + hits[-1])))
    return float(np.append(distinct, 0)[last_kept : last_kept + 2].mean(dtype=float))
