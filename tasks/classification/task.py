"""Image classification."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.classification.labels import RULES
from shardline.tasks.contributions import Contributions
from shardline.tasks.matches import Matches, class_positions
from shardline.tasks.review import PAIR, Review
from shardline.tasks.scores import Scores
from shardline.tasks.task import Task


class Classification(Task):
    metric = "accuracy"
    shown_metrics = ("accuracy",)
    class_metric = "recall"
    counted = "images"
    family = "classification"
    names_one_class = True
    label_rules = RULES

    def _read_rows(self, outputs: Mapping[str, Any]) -> list[Instances]:
        return [from_probabilities(row) for row in np.array(outputs["probabilities"])]

    def as_outputs(self, prediction: Instances, rows: int) -> dict[str, np.ndarray]:
        return {"probabilities": np.asarray(prediction.scores, np.float32)}

    def answers(self, prediction: Instances, thresholds: Mapping[int, float]) -> Instances:
        best = _best(prediction)
        return best[np.array([thresholds.get(best.classes.item(), 0)]) <= best.scores]

    def match(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> Matches:
        return _ImageMatches(examples, predictions, labels)

    def scored_part(self, prediction: Instances) -> Instances:
        return _best(prediction)

    def least_score(self, examples: Sequence[Example]) -> float:
        """A quarter of the way from always naming the commonest class to being always right."""
        counts = Counter(_true_class(example) for example in examples)
        commonest_share = max(counts.values()) / len(examples)
        return round(commonest_share + (1 - commonest_share) / 4, 4)


class _ImageMatches(Matches):
    """It keeps a few numbers of each image, however many classes there are."""

    def __init__(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> None:
        super().__init__(examples, labels)
        self._true_ids = np.array([_true_class(example) for example in examples], int)
        self._answer_ids = np.empty(len(examples), int)
        self._answer_scores = np.empty(len(examples))
        self._true_class_scores = np.empty(len(examples))
        for image, (true_id, prediction) in enumerate(zip(self._true_ids, predictions, strict=True)):
            assert prediction.scores is not None
            best = prediction.scores.argmax()
            self._answer_ids[image] = prediction.classes[best]
            self._answer_scores[image] = prediction.scores[best]
            # A prediction may have no row for the true class. The sum over no rows is 0.
            self._true_class_scores[image] = prediction.scores[prediction.classes == true_id].sum()

    @cached_property
    def scores(self) -> Scores:
        review = self._review
        accuracy = float(np.mean(self._true_ids == self._answer_ids))
        # This is worth less than one right image, so it only breaks ties.
        tie_breaker = float(self._true_class_scores.mean()) / len(self.examples)
        positions = {class_id: position for position, class_id in enumerate(self.labels)}
        return Scores(
            overall={Classification.metric: accuracy},
            per_class={class_id: review.precision_and_recall(position) for class_id, position in positions.items()},
            counts={class_id: int(review.true_counts[position]) for class_id, position in positions.items()},
            rank=accuracy + tie_breaker,
        )

    def review(self, thresholds: Mapping[int, float]) -> Review:
        return self._review

    @cached_property
    def _review(self) -> Review:
        pairs = np.empty(len(self.examples), PAIR)
        pairs["image"] = np.arange(len(self.examples))
        pairs["truth"] = class_positions(self._true_ids, self.labels)
        pairs["answer"] = class_positions(self._answer_ids, self.labels)
        pairs["score"] = self._answer_scores
        return Review(self.examples, list(self.labels.values()), pairs)

    def _contributions(self, images: np.ndarray, labels: LabelMap) -> dict[str, Contributions]:
        classes = class_positions(self._true_ids[images], labels)
        counted = np.flatnonzero(classes < len(labels))
        is_right = (self._true_ids == self._answer_ids)[images[counted]]
        return {Classification.metric: accuracy_contributions(counted, classes[counted], is_right, len(labels))}


def accuracy_contributions(
    images: np.ndarray, classes: np.ndarray, is_right: np.ndarray, class_count: int
) -> Contributions:
    """To accuracy, and to each class's recall. The arrays have an entry for each image that counts."""
    class_counts = np.bincount(classes, minlength=class_count)
    with np.errstate(invalid="ignore"):
        recalls = np.bincount(classes, is_right, class_count) / class_counts
    class_weights = class_counts / max(len(is_right), 1)
    return Contributions(images, classes, is_right.astype(float), np.ones(len(is_right)), recalls, class_weights)


def from_probabilities(probabilities: np.ndarray) -> Instances:
    """A classifier's prediction has a row for each class id, which is the probability's position."""
    return Instances(np.arange(len(probabilities)), scores=probabilities)


def _best(prediction: Instances) -> Instances:
    assert prediction.scores is not None
    return prediction[[int(prediction.scores.argmax())]]


def _true_class(example: Example) -> int:
    return int(example.instances.classes.item())
