"""The one interface behind which the tasks differ."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardline.core.data.dataset import Example, Family
from shardline.core.data.instances import Appearance, Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.labels import LabelRules
from shardline.tasks.matches import Matches
from shardline.tasks.scores import Scores


class Task(ABC):
    """A *prediction* is all that a model returns for one image. Its *answers* are the rows that are worth reporting."""

    metric: str  # the name of the main score
    shown_metrics: tuple[str, ...]  # that one first; the gate reads these, and they are shown where room is short
    metric_prefix = ""  # turns a figure of its family into its own
    class_metric: str  # the name of that score for one class
    counted: str  # what a class's size is counted in: "boxes", "images" or "labels"
    family: Family  # the task whose networks, input sizes and label files it shares
    has_masks = False
    can_tile = False  # an image can be cut into tiles, and their predictions merged
    names_one_class = False  # every image has exactly one, so the scores of the classes add up to 1
    label_rules: LabelRules

    @property
    def has_boxes(self) -> bool:
        return self.family == "detection"

    def read_outputs(self, outputs: Mapping[str, Any]) -> list[Instances]:
        """A prediction for each image in a batch of the serving signature's outputs, as arrays or tensors.

        They are copied, since a runtime may use their memory again.
        """
        predictions = self._read_rows(outputs)
        if "novelty" not in outputs:
            return predictions
        appearances = map(Appearance, np.asarray(outputs["novelty"]).tolist(), np.array(outputs["embedding"]))
        return [replace(found, appearance=own) for found, own in zip(predictions, appearances, strict=True)]

    @abstractmethod
    def _read_rows(self, outputs: Mapping[str, Any]) -> list[Instances]: ...

    @abstractmethod
    def as_outputs(self, prediction: Instances, rows: int) -> dict[str, np.ndarray]:
        """The reverse, for one image's rows. `rows` is how many objects the signature has room for."""

    @abstractmethod
    def answers(self, prediction: Instances, thresholds: Mapping[int, float]) -> Instances:
        """What to report for one image, best first. `thresholds` has the lowest score of each class id."""

    @abstractmethod
    def match(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> Matches:
        """Compare the predictions with the annotations. There is one for each example, in the same order."""

    def score(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> Scores:
        return self.match(examples, predictions, labels).scores

    def scored_part(self, prediction: Instances) -> Instances:
        """The rows of a prediction that an assessment reads."""
        return prediction

    @abstractmethod
    def least_score(self, examples: Sequence[Example]) -> float:
        """The default of `gate.min_score`: clearly above what a model that learned nothing gets."""
