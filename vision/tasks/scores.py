"""The results of scoring a model, in the same form for every task."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from shardline.core.data.dataset import Example
from shardline.vision.tasks.prediction import Corners

# Metric values by name. A value is None where there was nothing to measure.
Figures = dict[str, float | None]

# Scores one bootstrap sample. It takes how often each image was drawn, and returns the task's metric followed by
# each class's metric. A value is NaN where the sample holds nothing to measure it on.
Resampler = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Scores:
    overall: Figures
    per_class: dict[int, Figures]
    counts: dict[int, int]  # true boxes or images of each class
    rank: float  # selects the best checkpoint; it moves more smoothly than the task's metric
    curves: dict[int, list[float]] = field(default_factory=dict)  # precision at evenly spaced recalls


class Mark(NamedTuple):
    """A box to draw on a mistake's image."""

    corners: Corners
    text: str
    kind: Literal["true", "missed", "right", "wrong"]  # the first two are true boxes, the last two predicted ones


@dataclass(frozen=True)
class Mistake:
    """An image on which the model got something wrong."""

    example: Example
    caption: str
    severity: float
    marks: list[Mark] = field(default_factory=list)


def worst_first(mistakes: list[Mistake]) -> list[Mistake]:
    return sorted(mistakes, key=lambda mistake: -mistake.severity)


@dataclass(frozen=True)
class Review:
    """How the model does at its score thresholds."""

    names: list[str]  # of the confusion matrix's rows and columns: the classes, and for a detector "nothing"
    confusion: np.ndarray  # rows are the truth, columns the answers
    mistakes: list[Mistake]  # worst first

    def precision_and_recall(self, index: int) -> Figures:
        right = self.confusion[index, index]
        predicted = self.confusion[:, index].sum()
        actual = self.confusion[index].sum()
        return {
            "precision": float(right / predicted) if predicted else None,
            "recall": float(right / actual) if actual else None,
        }
