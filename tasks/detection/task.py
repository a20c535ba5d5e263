"""Object detection."""

from collections.abc import Mapping, Sequence

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.tasks.detection.grades import BoxGrades
from shardline.tasks.detection.thresholds import FALLBACK_THRESHOLD
from shardline.tasks.grades import Grades
from shardline.tasks.prediction import Answer, Prediction
from shardline.tasks.task import Task


class Detection(Task):
    metric = "AP50"
    shown_metrics = ("AP50", "AP")
    class_metric = "AP50"
    counted = "boxes"
    has_boxes = True

    def grade(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Grades:
        return BoxGrades(examples, predictions, labels)

    def least_score(self, examples: Sequence[Example]) -> float:
        return 0.3

    def answers(self, prediction: Prediction, labels: LabelMap, thresholds: Mapping[int, float]) -> list[Answer]:
        return [
            Answer(labels[class_id], class_id, score, box)
            for class_id, score, box in prediction.detections()
            if score >= thresholds.get(class_id, FALLBACK_THRESHOLD)
        ]

    def renumber(self, example: Example, new_ids: Mapping[int, int]) -> Example:
        boxes = tuple(box._replace(label=new_ids[box.label]) for box in example.boxes)
        return example._replace(boxes=boxes)
