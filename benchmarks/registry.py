"""What a case is, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from benchmarks.schedules import Trial


@dataclass(frozen=True)
class Race:
    """Every whole run that each side made towards one score."""

    data: str
    metric: str
    goal: float
    trials: dict[str, list[Trial]]  # by side


@dataclass(frozen=True)
class Result:
    ours: float
    baseline: float
    unit: str
    notes: dict[str, Any] = field(default_factory=dict)
    miss: str = ""  # the score that Shardline did not reach, with the figures
    baseline_stopped: bool = False  # before it reached the score, so the true ratio is higher
    races: list[Race] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        """Above 1, Shardline is ahead."""
        if self.unit in ("images/s", "score"):
            return self.ours / self.baseline
        return self.baseline / self.ours


class Case(NamedTuple):
    measure: Callable[[], Result]
    target: float  # the ratio that Shardline should reach


CASES: dict[str, Case] = {}
GPU_CASES: dict[str, Case] = {}


def case(target: float, cases: dict[str, Case] = CASES) -> Callable[[Callable[[], Result]], None]:
    """Add the decorated function to `cases`, under its own name."""

    def register(measure: Callable[[], Result]) -> None:
        cases[measure.__name__] = Case(measure, target)

    return register


gpu_case = partial(case, cases=GPU_CASES)
