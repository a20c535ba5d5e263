"""Object detection."""

from collections.abc import Mapping, Sequence

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.vision.tasks import coco
from shardline.vision.tasks.box_review import review_boxes
from shardline.vision.tasks.credits import Credits
from shardline.vision.tasks.prediction import Answer, Prediction
from shardline.vision.tasks.scores import Figures, Review, Scores
from shardline.vision.tasks.task import Task


class Detection(Task):
    metric = "AP50"
    shown_metrics = ("AP50", "AP")
    class_metric = "AP50"
    counted = "boxes"
    has_boxes = True

    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Scores:
        return coco.average_precision(examples, predictions, labels)

    def score_by_size(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
    ) -> dict[str, Figures]:
        return coco.average_precision_by_size(examples, predictions, labels)

    def credits(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
    ) -> dict[str, Credits]:
        return self.score(examples, predictions, labels).credits

    def least_score(self, examples: Sequence[Example]) -> float:
        return 0.3

    def thresholds(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
    ) -> dict[int, float]:
        return coco.best_thresholds(examples, predictions, labels)

    def answers(self, prediction: Prediction, labels: LabelMap, thresholds: Mapping[int, float]) -> list[Answer]:
        return [
            Answer(labels[class_id], class_id, score, box)
            for class_id, score, box in prediction.detections()
            if score >= thresholds.get(class_id, coco.FALLBACK_THRESHOLD)
        ]

    def review(
        self,
        examples: Sequence[Example],
        predictions: Sequence[Prediction],
        labels: LabelMap,
        thresholds: Mapping[int, float],
    ) -> Review:
        answers = (self.answers(prediction, labels, thresholds) for prediction in predictions)
        return review_boxes(examples, answers, labels)

    def renumber(self, example: Example, new_ids: Mapping[int, int]) -> Example:
        boxes = tuple(box._replace(label=new_ids[box.label]) for box in example.boxes)
        return example._replace(boxes=boxes)
