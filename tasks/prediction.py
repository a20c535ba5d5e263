"""The forms that `Instances` replaces. This file goes with its last user."""

from typing import Any, NamedTuple, Self

import numpy as np

from shardline.core.data.dataset import Box
from shardline.core.data.instances import Instances


class Corners(NamedTuple):
    ymin: float
    xmin: float
    ymax: float
    xmax: float

    @classmethod
    def of(cls, box: Box) -> Self:
        return cls(box.ymin, box.xmin, box.ymax, box.xmax)


class Prediction(Instances):
    boxes: np.ndarray
    scores: np.ndarray

    def __init__(self, classes: np.ndarray, scores: np.ndarray | None, boxes: np.ndarray | None = None) -> None:
        super().__init__(classes, boxes, scores)

    def __getitem__(self, rows: Any) -> Any:
        return Instances(self.classes, self.boxes, self.scores)[rows]

    @property
    def class_ids(self) -> np.ndarray:
        return self.classes

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray) -> Self:
        return cls(np.arange(len(probabilities)), probabilities)
