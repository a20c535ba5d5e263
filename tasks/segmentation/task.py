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
from shardline.tasks.segmentation.scoring import PREFIX, MaskMatches

MASKS = "detection_masks"  # for each row, a square of probabilities that spans its box
MASK_SIDE = 28


class Segmentation(Detection):
    metric = "mask_AP50"
    shown_metrics = ("mask_AP50", "mask_AP")
    class_metric = "mask_AP50"
    metric_prefix = PREFIX
    has_masks = True
    can_tile = False  # the parts of a mask would have to be joined
    label_rules = RULES

    def _read_rows(self, outputs: Mapping[str, Any]) -> list[Instances]:
        images = zip(super()._read_rows(outputs), np.asarray(outputs[MASKS]), strict=True)
        return [with_box_masks(found, (squares[: len(found)] * 255).round()) for found, squares in images]

    def as_outputs(self, prediction: Instances, rows: int) -> dict[str, np.ndarray]:
        squares = np.zeros((max(rows, len(prediction)), MASK_SIDE, MASK_SIDE), np.float32)
        for square, row in zip(squares, prediction.rows(), strict=False):
            assert isinstance(row.mask, BoxMask)
            square[:] = row.mask.probabilities
        return super().as_outputs(prediction, rows) | {MASKS: squares}

    def match(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> Matches:
        return MaskMatches(examples, predictions, labels)


def with_box_masks(found: Instances, squares: np.ndarray) -> Instances:
    """`squares` holds each row's probabilities, in 0–255."""
    rows = zip(found.corners.tolist(), squares.astype(np.uint8), strict=True)
    return replace(found, masks=mask_column([BoxMask(tuple(box), square.tobytes()) for box, square in rows]))
