"""Take a sweep's trials through their rounds, and say how each is doing."""

import time
from collections.abc import Callable, Sequence
from statistics import mean
from typing import Any

from shardline.components.trainer.early_ending import FIRST_SHARE
from shardline.components.trainer.trials import Trials
from shardline.core.progress import Progress
from shardline.core.text.display import as_typed, duration, figure
from shardline.store.sweeps import Trial


class Rounds:
    def __init__(self, trials: Trials, tried: Sequence[dict[str, Any]], progress: Progress) -> None:
        self._trials = trials
        self._tried = tried
        self._progress = progress
        self._noted: set[str] = set()
        self._seconds: list[float] = []  # of this round's trials, where they trained

    def hold(self) -> None:
        if self._trials.has_first_round:
            self._first_round()
        self._final_round()

    def progress_of(self, title: str) -> Progress:
        return _TrialProgress(self._progress, title, self._noted)

    def _first_round(self) -> None:
        finalists = self._trials.finalists
        self._progress.note(f"every trial takes {FIRST_SHARE:.0%} of its schedule, and the best {finalists} go on")
        for place in range(len(self._tried)):
            trial = self._take_turn(self._trials.begin, place, turns_left=len(self._tried) - place)
            self._note(place, trial, "so far" if trial.state == "ended early" else trial.outcome)

    def _final_round(self) -> None:
        self._seconds = []
        for turn, place in enumerate(self._trials.final_round()):
            trial = self._take_turn(self._trials.finish, place, turns_left=max(self._trials.finalists - turn, 1))
            self._note(place, trial, trial.outcome)

    def _take_turn(self, train: Callable[[int, Progress], Trial], place: int, turns_left: int) -> Trial:
        title = self._title(place)
        if self._seconds:
            typical = mean(self._seconds[1:] or self._seconds)  # the first computes the features
            title += f" (about {duration(typical * turns_left)} to the round's end)"
        started = time.monotonic()
        trial = train(place, self.progress_of(title))
        if not trial.reused and trial.state != "failed":
            self._seconds.append(time.monotonic() - started)
        return trial

    def _note(self, place: int, trial: Trial, outcome: str) -> None:
        settings = " ".join(f"{key}={as_typed(value)}" for key, value in self._tried[place].items())
        self._progress.note(f"{self._title(place)}  {settings}  score {figure(trial.score)}  {outcome}")

    def _title(self, place: int) -> str:
        return f"trial {place + 1} of {len(self._tried)}"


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
