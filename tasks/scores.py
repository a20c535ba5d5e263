"""The results of scoring a model, in the same form for every task."""

from dataclasses import dataclass, field

# Metric values by name. A value is None where there was nothing to measure.
Figures = dict[str, float | None]


@dataclass(frozen=True)
class Scores:
    overall: Figures
    per_class: dict[int, Figures]
    counts: dict[int, int]  # true boxes or images of each class
    rank: float  # selects the best checkpoint; it moves more smoothly than the task's metric
    curves: dict[int, list[float]] = field(default_factory=dict)  # precision at evenly spaced recalls
