"""What comes after a first run: the same command, another idea, and many ideas."""

import itertools

from benchmarks.measure import median_seconds, shardline
from benchmarks.registry import Result, case
from benchmarks.runs import (
    BATCH_SIZES,
    LEARNING_RATES,
    OTHER_LEARNING_RATE,
    as_trial,
    copy_of_default_root,
    default_run,
    default_trial,
    run_sweep,
    training_speed,
)
from benchmarks.schedules import Trial, steadied
from benchmarks.shared_split import shared_set

DATA = "bccd"
SWEEP_MARGIN = 0.02  # how far a sweep's best may score under the best of the separate runs


@case(target=20)
def rerun() -> Result:
    """The same command a second time, against the first."""
    root = copy_of_default_root(DATA)
    seconds = median_seconds(lambda: shardline("run", shared_set(DATA), "--root", root))
    return Result(seconds, default_trial(DATA).seconds, "s", training_speed(default_run(DATA)))


@case(target=3)
def next_idea() -> Result:
    def run() -> Trial:
        root = copy_of_default_root(DATA)
        return as_trial(shardline("run", shared_set(DATA), "--root", root, train__learning_rate=OTHER_LEARNING_RATE))

    first = default_trial(DATA)
    second = steadied(run(), run)
    return Result(second.seconds, first.seconds, "s", {"scores": second.scores, "first_scores": first.scores})


@case(target=2.5)
def sweep() -> Result:
    """Both sides start from the default run's root, and so from its cached features."""
    data = shared_set(DATA)
    swept = run_sweep(data, copy_of_default_root(DATA))

    root = copy_of_default_root(DATA)
    separate = [
        as_trial(shardline("run", data, "--root", root, train__learning_rate=rate, train__batch_size=batch_size))
        for rate, batch_size in itertools.product(LEARNING_RATES, BATCH_SIZES)
    ]
    metric = swept.output["metric"]
    best = swept.output["run"]["metrics"]["eval"][metric]
    best_separate = max(trial.scores[metric] for trial in separate)
    miss = ""
    if best < best_separate - SWEEP_MARGIN:
        miss = f"eval {metric} {best:.3f}, where a separate run has {best_separate:.3f}"
    notes = {metric: best, f"baseline_{metric}": best_separate}
    return Result(swept.seconds, sum(trial.seconds for trial in separate), "s", notes, miss=miss)
