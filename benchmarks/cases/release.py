"""Whole runs against the release's default run. Each case's ratio is the least of three data sets'."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from benchmarks.environments import PRECISION, release_command
from benchmarks.measure import Finished, shardline, timed
from benchmarks.registry import Race, Result, case
from benchmarks.runs import ROOTS, default_trial, empty_root, fetch_weights, quickest_run
from benchmarks.schedules import Search, Trial, steadied
from benchmarks.shared_split import measured, require_same_split, shared_set

METRICS = {"bccd": "AP", "raccoon": "AP", "trashnet": "accuracy"}
EXPECTED_TRAINING_SHARE = 0.15  # of the release's time: where the search for Shardline's schedule starts


def _run_release(name: str, root_name: str) -> Finished:
    fetch_weights()
    options = ["--root", str(empty_root(root_name)), f"--set=train.precision={PRECISION}", "--json"]
    run = timed([*release_command(), "run", str(shared_set(name)), *options], allowed_statuses=(0, 3))
    require_same_split(shared_set(name), run)
    print(f"  The release's default run on {name}: {run.seconds:.1f} s", flush=True)
    return run


@cache
def _release_trial(name: str) -> Trial:
    """Its model is scored again by today's scorer, outside the timed command."""
    run = _run_release(name, f"release-{name}")
    scored = shardline("evaluate", run.output["model"], shared_set(name), "--report", ROOTS / "release.html")
    first = Trial(None, run.seconds, measured(scored.output["metrics"]["eval"]))
    return steadied(first, lambda: replace(first, seconds=_run_release(name, "trial").seconds))


def _least_ratio(search_for: Callable[[str, Trial], Search]) -> Result:
    """`search_for` takes a data set's name and the release's run on it."""
    results = []
    notes = {}
    races = []
    misses = []
    for name, metric in METRICS.items():
        release = _release_trial(name)
        goal = release.scores[metric]
        ours = search_for(name, release)
        results.append(Result(ours.chosen.seconds, release.seconds, "s"))
        races.append(Race(name, metric, goal, {"Shardline": ours.trials, "release": [release]}))
        notes[name] = {
            "ratio": results[-1].ratio,
            "seconds": ours.chosen.seconds,
            "training_limit_s": ours.chosen.schedule,
            "scores": ours.chosen.scores,
            "release_seconds": release.seconds,
            "release_scores": release.scores,
        }
        if not ours.reached:
            misses.append(f"{name}: {ours.miss(metric, goal)}")
    least = min(results, key=lambda result: result.ratio)
    return replace(least, notes=notes, miss="; ".join(misses), races=races)


@case(target=3)
def same_score_vs_release() -> Result:
    def quickest(name: str, release: Trial) -> Search:
        metric = METRICS[name]
        return quickest_run(name, metric, release.scores[metric], EXPECTED_TRAINING_SHARE * release.seconds)

    return _least_ratio(quickest)


@case(target=1.5)
def default_vs_release() -> Result:
    """A default run that scores under the release's is a miss."""

    def default(name: str, release: Trial) -> Search:
        ours = default_trial(name)
        return Search(ours, ours.scores[METRICS[name]] >= release.scores[METRICS[name]], [ours])

    return _least_ratio(default)
