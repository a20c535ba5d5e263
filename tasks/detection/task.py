"""Object detection."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.detection.labels import RULES
from shardline.tasks.detection.scoring import BoxMatches
from shardline.tasks.detection.thresholds import FALLBACK_THRESHOLD
from shardline.tasks.matches import Matches
from shardline.tasks.task import Task

OUTPUTS = ("detection_classes", "detection_boxes", "detection_scores", "num_detections")


class Detection(Task):
    metric = "AP50"
    shown_metrics: tuple[str, ...] = ("AP50", "AP")
    class_metric = "AP50"
    counted = "boxes"
    family = "detection"
    can_tile = True
    label_rules = RULES

    def _read_rows(self, outputs: Mapping[str, Any]) -> list[Instances]:
        images = zip(*(np.array(outputs[name]) for name in OUTPUTS), strict=True)
        return [Instances(classes, boxes, scores)[: int(count)] for classes, boxes, scores, count in images]

    def as_outputs(self, prediction: Instances, rows: int) -> dict[str, np.ndarray]:
        padding = (0, max(0, rows - len(prediction)))
        return {
            "detection_boxes": np.pad(prediction.corners.astype(np.float32), [padding, (0, 0)]),
            "detection_scores": np.pad(np.asarray(prediction.scores, np.float32), padding),
            "detection_classes": np.pad(prediction.classes.astype(np.int32), padding),
            "num_detections": np.array(len(prediction), np.int32),
        }

    def answers(self, prediction: Instances, thresholds: Mapping[int, float]) -> Instances:
        least_scores = [thresholds.get(class_id, FALLBACK_THRESHOLD) for class_id in prediction.classes.tolist()]
        return prediction[np.array(least_scores) <= prediction.scores]

    def match(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> Matches:
        return BoxMatches(examples, predictions, labels)

    def least_score(self, examples: Sequence[Example]) -> float:
        return 0.3
