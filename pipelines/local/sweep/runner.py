"""Run a sweep on this machine."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rich.console import Console

from shardline.components.trainer.start import fetch_weights
from shardline.core.bars import Bars
from shardline.evaluation.report.sweep_page import write_sweep_page
from shardline.pipelines.local.sweep.grid import Combination
from shardline.pipelines.local.sweep.stages import Candidate, score_best, train_best
from shardline.pipelines.local.warm import run_in_warm_process
from shardline.pipelines.request import Location, Locations, make_request
from shardline.pipelines.result import RunResult, read_result
from shardline.pipelines.watch import Watcher
from shardline.store.sweeps import Sweep, sweep_file


@dataclass(frozen=True)
class SweepResult:
    sweep: Sweep
    run: RunResult  # of the best trial
    page: str


def run_sweep(
    data: Locations,
    root: Location,
    name: str | None,
    combinations: Sequence[Combination],
    finalists: int | None,
    publish: bool,
) -> SweepResult:
    """Every trial's settings and weights are checked before the first one starts."""
    first = make_request(data, root, name, combinations[0].settings)
    candidates = [
        Candidate(tried, make_request(data, root, name, settings, first.run_id)) for tried, settings in combinations
    ]
    with Bars(Console(stderr=True), keep=True) as bars:
        with bars.passing("Weights") as progress:
            for candidate in candidates:
                fetch_weights(candidate.request, progress)
        first.root.create()
        train = partial(train_best, candidates, finalists)
        score = partial(score_best, candidates, publish)
        run_in_warm_process(first, Watcher(first, bars), train, score, needs_tensorflow=True)

    sweep = Sweep.read(sweep_file(first.root, first.run_id))
    run = read_result(candidates[sweep.best].request)
    page = first.root.run(first.run_id, "sweep.html")
    report_link = posixpath.relpath(run.report, posixpath.dirname(page))
    interval = run.intervals.get("eval", {}).get(run.metric)
    write_sweep_page(page, run.name, sweep, run.metric, interval, report_link)
    return SweepResult(sweep, run, page)
