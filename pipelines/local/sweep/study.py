"""A sweep's two rounds: every trial takes the start of its schedule, and the best of them go on to the end."""

import math
import time
from collections.abc import Sequence
from statistics import mean

from shardline.core.progress import Progress
from shardline.core.text.display import as_typed, duration, figure
from shardline.pipelines.local.sweep.trial import TrialRunner
from shardline.training.loop.pruning import FIRST_SHARE, Pruner, best_until

TRIALS_PER_FINALIST = 4
LEAST_FINALISTS = 2
MOST_FINALISTS = 8  # their checkpoints wait on the disk


def finalist_count(trials: int) -> int:
    """How many go on after the first round."""
    wanted = max(math.ceil(trials / TRIALS_PER_FINALIST), LEAST_FINALISTS)
    return min(wanted, MOST_FINALISTS)


class Study:
    """Only the trials that may still win keep their checkpoints."""

    def __init__(self, runners: Sequence[TrialRunner], finalists: int | None, progress: Progress) -> None:
        self._runners = runners
        self._progress = progress
        # Building the network a second time would count against a time limit.
        is_timed = any(runner.stage.request.settings.train.max_minutes for runner in runners)
        self._finalists = min(finalists or (len(runners) if is_timed else finalist_count(len(runners))), len(runners))
        self._noted: set[str] = set()
        self._seconds: list[float] = []  # of this round's trials, where they trained

    def find_best(self) -> TrialRunner:
        """The finished trial with the highest score. If all failed, the first one's error is raised."""
        if self._finalists < len(self._runners):
            self._first_round()
        if best := self._final_round():
            return best
        raise next(runner.error for runner in self._runners if runner.error)

    def progress_of(self, title: str) -> Progress:
        return _TrialProgress(self._progress, title, self._noted)

    def _first_round(self) -> None:
        self._progress.note(
            f"every trial takes {FIRST_SHARE:.0%} of its schedule, and the best {self._finalists} go on"
        )
        for turn, runner in enumerate(self._runners):
            self._take_turn(runner, Pruner(pauses_at=FIRST_SHARE), turns_left=len(self._runners) - turn)
            self._note(runner, "so far" if runner.trial.state == "ended early" else runner.trial.outcome)
            for behind in self._ranking()[self._finalists :]:
                behind.discard()
            if runner.error:
                runner.discard()

    def _final_round(self) -> TrialRunner | None:
        """A trial that fails makes room for the next, and a finished one needs none."""
        self._seconds = []
        room = self._finalists
        best = None
        for runner in self._ranking():
            if runner.trial.state == "finished" or (room > 0 and not runner.error):
                self._take_turn(runner, Pruner(best=best.trial if best else None), turns_left=max(room, 1))
                self._note(runner, runner.trial.outcome)
                best = _better(best, runner)
            if not runner.error:
                room -= 1
        return best

    def _ranking(self) -> list[TrialRunner]:
        """By the first round. Equals, such as those that have not begun, keep their order."""
        return sorted(self._runners, key=lambda runner: best_until(FIRST_SHARE, runner.trial.curve), reverse=True)

    def _take_turn(self, runner: TrialRunner, pruner: Pruner, turns_left: int) -> None:
        title = runner.title
        if self._seconds:
            typical = mean(self._seconds[1:] or self._seconds)  # the first computes the features
            title += f" (about {duration(typical * turns_left)} to the round's end)"
        started = time.monotonic()
        runner.train(self.progress_of(title), pruner)
        if not (runner.trial.reused or runner.error):
            self._seconds.append(time.monotonic() - started)

    def _note(self, runner: TrialRunner, outcome: str) -> None:
        settings = " ".join(f"{key}={as_typed(value)}" for key, value in runner.trial.settings.items())
        self._progress.note(f"{runner.title}  {settings}  score {figure(runner.trial.score)}  {outcome}")


def _better(best: TrialRunner | None, runner: TrialRunner) -> TrialRunner | None:
    """The other one is discarded."""
    if runner.trial.state != "finished" or (best and (runner.trial.score or 0) <= (best.trial.score or 0)):
        runner.discard()
        return best
    if best:
        best.discard()
    return runner


class _TrialProgress(Progress):
    """Says which trial is at work, and passes a note on only if no trial has made it before."""

    def __init__(self, progress: Progress, title: str, noted: set[str]) -> None:
        self._progress = progress
        self._title = title
        self._noted = noted

    def start(self, activity: str, total: int, unit: str = "images") -> None:
        self._progress.start(f"{self._title}: {activity}", total, unit)

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self._progress.advance(amount, detail)

    def expect(self, seconds_left: float) -> None:
        self._progress.expect(seconds_left)

    def note(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self._progress.note(message)
