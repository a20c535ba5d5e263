"""What judging a model yields, in the same form for every task."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shardline.core.data.dataset import Example

Prediction = dict[str, np.ndarray]  # one image's share of the serving signature's outputs
Figures = dict[str, float | None]  # None where there was nothing to measure
# From how often each image is drawn: the headline figure, and then each class's share of it. NaN where it has no case.
Resampler = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Scores:
    overall: Figures
    per_class: dict[int, Figures]
    counts: dict[int, int]  # true boxes or images of each class
    rank: float  # picks the best checkpoint; it moves more smoothly than the headline figure
    curves: dict[int, list[float]] = field(default_factory=dict)  # precision at evenly spaced recalls


class Mark(NamedTuple):
    """A box to draw: ymin, xmin, ymax, xmax in 0–1."""

    corners: tuple[float, ...]
    text: str
    kind: str  # "true", "missed", "right" or "wrong"


@dataclass(frozen=True)
class Mistake:
    example: Example
    caption: str
    severity: float
    marks: list[Mark] = field(default_factory=list)


@dataclass(frozen=True)
class Review:
    """How the model does at its score thresholds."""

    names: list[str]
    confusion: np.ndarray  # rows are the truth; past the classes there may be one more, for "nothing"
    mistakes: list[Mistake]  # worst first

    def precision_and_recall(self, index: int) -> Figures:
        right, said, true = self.confusion[index, index], self.confusion[:, index].sum(), self.confusion[index].sum()
        return {"precision": float(right / said) if said else None, "recall": float(right / true) if true else None}
