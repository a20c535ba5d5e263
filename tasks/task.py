"""The one interface behind which detection and classification differ."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.tasks.grades import Grades
from shardline.tasks.prediction import Answer, Prediction
from shardline.tasks.scores import Scores


class Task(ABC):
    metric: str  # the name of the main score
    shown_metrics: tuple[str, ...]  # that one first; the gate reads these, and they are shown where room is short
    class_metric: str  # the name of that score for one class
    counted: str  # what a class's size is counted in: "boxes" or "images"
    has_boxes: bool  # whether annotations and answers come with boxes

    @abstractmethod
    def grade(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Grades:
        """Compare the predictions with the annotations. There is one for each example, in the same order."""

    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Scores:
        """For a caller that needs no more of the grades than the scores."""
        return self.grade(examples, predictions, labels).scores

    def scored_part(self, prediction: Prediction) -> Prediction:
        """The rows of a prediction that an assessment reads."""
        return prediction

    @abstractmethod
    def least_score(self, examples: Sequence[Example]) -> float:
        """The default of `gate.min_score`: clearly above what a model that learned nothing gets."""

    @abstractmethod
    def answers(self, prediction: Prediction, labels: LabelMap, thresholds: Mapping[int, float]) -> list[Answer]:
        """What to report for one image, best first."""

    @abstractmethod
    def renumber(self, example: Example, new_ids: Mapping[int, int]) -> Example:
        """A copy of the example, with each class id in its annotation replaced by the new one."""
