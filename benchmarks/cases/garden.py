"""The time to one score against Model Garden, with the same RetinaNet on both sides."""

from functools import cache

from benchmarks.data import voc_folder
from benchmarks.measure import call
from benchmarks.registry import Race, Result, case
from benchmarks.runs import BASELINE_MODEL, as_trial, first_run, records
from benchmarks.schedules import Search, Trial, shortest_schedule
from benchmarks.shared_split import measured

METRIC = "AP50"
GOAL = 0.85
STEPS = (25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200)


@cache
def _our_search() -> Search:
    def run(steps: float) -> Trial:
        return as_trial(first_run(voc_folder(), "trial", train__steps=steps, model__name=BASELINE_MODEL), steps)

    return shortest_schedule("Shardline", run, STEPS, 75, METRIC, GOAL)


def _time_to_accuracy(frozen: bool, first_steps: int) -> Result:
    def run(steps: float) -> Trial:
        garden = call("baselines.garden.train_and_score", voc_folder(), records(voc_folder(), None).path, steps, frozen)
        return Trial(steps, garden.seconds, measured(garden.output))

    ours = _our_search()
    baseline = shortest_schedule("Model Garden", run, STEPS, first_steps, METRIC, GOAL)
    theirs = baseline.chosen if baseline.reached else baseline.trials[-1]
    notes = {
        "steps": ours.chosen.schedule,
        METRIC: ours.chosen.scores[METRIC],
        "baseline_steps": theirs.schedule,
        f"baseline_{METRIC}": theirs.scores[METRIC],
    }
    return Result(
        ours.chosen.seconds,
        theirs.seconds,
        "s",
        notes,
        miss=ours.miss(METRIC, GOAL),
        baseline_stopped=not baseline.reached,
        races=[Race("bccd", METRIC, GOAL, {"Shardline": ours.trials, "Model Garden": baseline.trials})],
    )


@case(target=6)
def time_to_accuracy() -> Result:
    return _time_to_accuracy(frozen=False, first_steps=200)


@case(target=2)
def time_to_accuracy_frozen() -> Result:
    return _time_to_accuracy(frozen=True, first_steps=75)
