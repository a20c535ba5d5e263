"""Instance segmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.masks import BoxMask, mask_column
from shardline.tasks.detection.task import Detection
from shardline.tasks.matches import Matches
from shardline.tasks.segmentation.labels import RULES
from shardline.tasks.segmentation.scoring import MaskMatches

MASKS = "detection_masks"  # for each row, a square of probabilities that spans its box
MASK_SIDE = 28


class Segmentation(Detection):
    metric = "mask_AP50"
    shown_metrics = ("mask_AP50", "mask_AP")
    class_metric = "mask_AP50"
    has_masks = True
    label_rules = RULES

    def read_outputs(self, outputs: Mapping[str, Any]) -> list[Instances]:
        predictions = []
        for found, squares in zip(super().read_outputs(outputs), np.asarray(outputs[MASKS]), strict=True):
            values = (squares[: len(found)] * 255).round().astype(np.uint8)
            masks = [
                BoxMask(tuple(box), own.tobytes()) for box, own in zip(found.corners.tolist(), values, strict=True)
            ]
            predictions.append(replace(found, masks=mask_column(masks)))
        return predictions

    def as_outputs(self, prediction: Instances, rows: int) -> dict[str, np.ndarray]:
        squares = np.zeros((max(rows, len(prediction)), MASK_SIDE, MASK_SIDE), np.float32)
        for square, row in zip(squares, prediction.rows(), strict=False):
            assert isinstance(row.mask, BoxMask)
            square[:] = row.mask.probabilities
        return super().as_outputs(prediction, rows) | {MASKS: squares}

    def match(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> Matches:
        return MaskMatches(examples, predictions, labels)
