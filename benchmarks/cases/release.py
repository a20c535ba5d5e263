"""The default run against the last release's. Its time may not grow without a better score."""

from dataclasses import replace
from pathlib import Path

from benchmarks.environments import release_command
from benchmarks.measure import GATE_REFUSED, Finished, shardline, timed
from benchmarks.registry import Result, case
from benchmarks.runs import ROOTS, default_trial, empty_root, fetch_weights
from benchmarks.schedules import Trial, steadied
from benchmarks.shared_split import measured, require_same_split, shared_set

METRICS = {"bccd": "AP", "raccoon": "AP", "trashnet": "accuracy"}
# Two runs of the same code can differ by this much.
TIME_NOISE = 0.1  # as a share
SCORE_NOISE = 0.02


def _run_release(data: Path) -> Finished:
    fetch_weights()
    command = [*release_command(), "run", str(data), "--root", str(empty_root("release")), "--json"]
    run = timed(command, allowed_statuses=(0, GATE_REFUSED))
    require_same_split(data, run)
    print(f"  The release's default run on {data.name}: {run.seconds:.1f} s", flush=True)
    return run


def _release_trial(data: Path) -> Trial:
    """Its model is scored again by today's scorer, outside the timed command."""
    run = _run_release(data)
    scored = shardline("evaluate", run.output["model"], data, "--report", ROOTS / "release.html")
    first = Trial(None, run.seconds, measured(scored.output["metrics"]["eval"]))
    return steadied(first, lambda: replace(first, seconds=_run_release(data).seconds))


def verdict(pairs: dict[str, tuple[Trial, Trial]]) -> Result:
    """The time taken against the time allowed, on the worst data set. Each has today's run and the release's."""
    results = []
    notes = {}
    misses = []
    for name, (ours, release) in pairs.items():
        metric = METRICS[name]
        score = ours.scores[metric]
        release_score = release.scores[metric]
        allowed_seconds = (1 + TIME_NOISE) * release.seconds
        if score > release_score + SCORE_NOISE:
            allowed_seconds = max(allowed_seconds, ours.seconds)
        elif score < release_score - SCORE_NOISE:
            misses.append(f"{name}: eval {metric} {score:.3f}, where the release has {release_score:.3f}")
        results.append(Result(ours.seconds, allowed_seconds, "s"))
        notes[name] = {
            "seconds": ours.seconds,
            metric: score,
            "release_seconds": release.seconds,
            f"release_{metric}": release_score,
        }
    worst = min(results, key=lambda result: result.ratio)
    return replace(worst, notes=notes, miss="; ".join(misses))


@case(target=1)
def default_vs_release() -> Result:
    return verdict({name: (default_trial(name), _release_trial(shared_set(name))) for name in METRICS})
