"""The results of scoring a model, in the same form for every task."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from shardline.core.data.dataset import Example
from shardline.vision.tasks.credits import Credits
from shardline.vision.tasks.prediction import Corners

# Metric values by name. A value is None where there was nothing to measure.
Figures = dict[str, float | None]

CONFIDENT_SCORE = 0.9


@dataclass(frozen=True)
class Scores:
    overall: Figures
    per_class: dict[int, Figures]
    counts: dict[int, int]  # true boxes or images of each class
    rank: float  # selects the best checkpoint; it moves more smoothly than the task's metric
    credits: dict[str, Credits]  # behind each overall figure
    curves: dict[int, list[float]] = field(default_factory=dict)  # precision at evenly spaced recalls


class Mark(NamedTuple):
    """A box to draw on a mistake's image."""

    corners: Corners
    class_name: str
    text: str
    kind: Literal["true", "missed", "right", "wrong"]  # the first two are true boxes, the last two predicted ones


class Fault(NamedTuple):
    """One thing that is wrong with the answers for an image."""

    truth: str | None  # the true class; None for an answer where nothing is labelled
    answer: str | None  # the class that the model named; None for a box that it missed
    score: float = 0  # of the answer

    @property
    def kind(self) -> str:
        if self.truth is None:
            return "extra"
        if self.answer is None:
            return "missed"
        return "wrong class"


@dataclass(frozen=True)
class Mistake:
    """An image on which the model got something wrong."""

    example: Example
    caption: str
    faults: list[Fault]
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
    right_scores: list[float]  # of the answers that were right

    @property
    def confident_score(self) -> float:
        """From which score on an answer counts as confident. Some models never score high, so theirs is lower."""
        return min(CONFIDENT_SCORE, float(np.median(self.right_scores or [1])))

    def precision_and_recall(self, index: int) -> Figures:
        right = self.confusion[index, index]
        predicted = self.confusion[:, index].sum()
        actual = self.confusion[index].sum()
        return {
            "precision": float(right / predicted) if predicted else None,
            "recall": float(right / actual) if actual else None,
        }
