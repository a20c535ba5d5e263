"""Multi-label classification."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from shardline.core.data.dataset import Example, count_classes
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.classification.labels import RULES
from shardline.tasks.classification.task import Classification
from shardline.tasks.matches import Matches
from shardline.tasks.multilabel.scoring import LabelMatches


class MultiLabel(Classification):
    metric = "mAP"
    shown_metrics = ("mAP",)
    class_metric = "AP"
    counted = "labels"
    names_one_class = False
    label_rules = replace(
        RULES,
        noun="label",
        fewest_classes=1,
        too_few_classes="no usable image has a label",
        too_few_classes_fix="Give the images their labels first.",
    )

    def answers(self, prediction: Instances, thresholds: Mapping[int, float]) -> Instances:
        """An id that has no threshold is a gap in the label map."""
        assert prediction.scores is not None
        least_scores = [thresholds.get(class_id, np.inf) for class_id in prediction.classes.tolist()]
        best_first = np.argsort(-prediction.scores, kind="stable")
        return prediction[best_first[(np.array(least_scores) <= prediction.scores)[best_first]]]

    def match(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> Matches:
        return LabelMatches(examples, predictions, labels)

    def scored_part(self, prediction: Instances) -> Instances:
        return prediction

    def least_score(self, examples: Sequence[Example]) -> float:
        """A quarter of the way from guessing, whose AP is a label's share of the images, to being always right."""
        guessing = float(np.mean(list(count_classes(examples).values()) or [0])) / len(examples)
        return round(guessing + (1 - guessing) / 4, 4)
