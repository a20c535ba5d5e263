"""Find the shortest schedule that reaches a score on the eval split, in few runs."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.measure import REPEATS

SHORT_RUN_SECONDS = 90  # a shorter run is repeated
STRIDE = 2  # schedules that the search moves at a time, before it tries the one between


@dataclass(frozen=True)
class Trial:
    """One whole command. It holds no test score, so nothing can be chosen by one."""

    schedule: float | None  # steps or seconds of training; None for the default
    seconds: float
    scores: dict[str, float]  # on the eval split, by metric


@dataclass(frozen=True)
class Search:
    chosen: Trial  # the shortest that reached the goal, or else the one with the best score
    reached: bool
    trials: list[Trial]

    def or_else(self, other: Trial, metric: str, goal: float) -> "Search":
        """With one more run to choose from."""
        candidates = [self.chosen, other]
        trials = [*self.trials, other]
        if reaching := [trial for trial in candidates if trial.scores[metric] >= goal]:
            return Search(min(reaching, key=lambda trial: trial.seconds), True, trials)
        return Search(max(candidates, key=lambda trial: trial.scores[metric]), False, trials)

    def miss(self, metric: str, goal: float) -> str:
        """Empty if the goal was reached."""
        if self.reached:
            return ""
        return f"eval {metric} {self.chosen.scores[metric]:.3f} at best, short of {goal:.3f}"


def steadied(first: Trial, run_again: Callable[[], Trial]) -> Trial:
    """A short run's median time and scores over several runs."""
    if first.seconds >= SHORT_RUN_SECONDS:
        return first
    runs = [first, *(run_again() for _ in range(REPEATS - 1))]
    scores = {metric: statistics.median(run.scores[metric] for run in runs) for metric in first.scores}
    return replace(first, seconds=statistics.median(run.seconds for run in runs), scores=scores)


def shortest_schedule(
    side: str, run: Callable[[float], Trial], schedules: Sequence[float], first: float, metric: str, goal: float
) -> Search:
    """Start at `first`, one of the ascending `schedules`. A longer schedule is taken to score no worse."""
    trials: dict[float, Trial] = {}
    repeated: set[float] = set()

    def run_and_print(schedule: float) -> Trial:
        trial = run(schedule)
        print(f"  {side}, {schedule:.4g}: {metric} {trial.scores[metric]:.3f} in {trial.seconds:.1f} s", flush=True)
        return trial

    def reaches(schedule: float) -> bool:
        if schedule not in trials:
            trials[schedule] = run_and_print(schedule)
        return trials[schedule].scores[metric] >= goal

    # A schedule that follows the clock can be lucky once. If its repeats fall short, the search goes on.
    shortest = _search(schedules, first, reaches)
    while shortest is not None and shortest not in repeated:
        repeated.add(shortest)
        trials[shortest] = steadied(trials[shortest], partial(run_and_print, shortest))
        shortest = _search(schedules, first, reaches)

    in_order = [trials[schedule] for schedule in sorted(trials)]
    if shortest is None:
        return Search(max(in_order, key=lambda trial: trial.scores[metric]), False, in_order)
    return Search(trials[shortest], True, in_order)


def _search(schedules: Sequence[float], first: float, reaches: Callable[[float], bool]) -> float | None:
    shortest = None
    lowest = 0  # the places that are still open
    highest = len(schedules) - 1
    place = schedules.index(first)
    while lowest <= highest:
        place = min(max(place, lowest), highest)
        if reaches(schedules[place]):
            shortest = schedules[place]
            highest = place - 1
            place -= STRIDE
        else:
            lowest = place + 1
            place += STRIDE
    return shortest
