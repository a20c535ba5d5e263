"""What a sweep records of its trials."""

from typing import Any, Literal

from shardline.core.storage.stored import Stored
from shardline.store.root import Root

Curve = list[tuple[float, float]]  # at each evaluation: the share of the schedule that was done, and the score


class Trial(Stored):
    """How training went with one combination of the settings that a sweep tries."""

    settings: dict[str, Any] = {}  # noqa: RUF012  # the tried ones, by dotted key
    score: float | None  # the gate's metric on eval, of the checkpoint that would be kept; None after a failure
    seconds: float  # of training, which for a reused trial was earlier
    state: Literal["finished", "ended early", "failed"]
    reused: bool = False
    error: str = ""
    curve: Curve = []  # noqa: RUF012

    @property
    def outcome(self) -> str:
        """For people."""
        if self.state == "failed":
            return f"failed: {self.error}"
        outcome: str = self.state
        if self.state == "ended early":
            share, _ = self.curve[-1]
            outcome += f" at {share:.0%}"
        return f"{outcome}, reused" if self.reused else outcome


class Sweep(Stored):
    """`runs/<id>/sweep.json`. The run's other files are those of the best trial."""

    trials: list[Trial]
    best: int  # its place in the list

    @property
    def ranked(self) -> list[tuple[int, Trial]]:
        """Each trial with its number, counted from one. The best comes first, and those that failed last."""

        def standing(numbered: tuple[int, Trial]) -> tuple[bool, bool, float]:
            number, trial = numbered
            return number == self.best + 1, trial.score is not None, trial.score or 0

        return sorted(enumerate(self.trials, start=1), key=standing, reverse=True)


def sweep_file(root: Root, run_id: str) -> str:
    return root.run(run_id, "sweep.json")
