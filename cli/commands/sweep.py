"""The command that tries several settings."""

import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shardline.cli.commands.run import NOT_BLESSED, Name, Preset, RootOption, overrides_from
from shardline.cli.common import Assignments, Config, Json, SeveralData, out, print_json, print_table
from shardline.core.errors import bad_input
from shardline.core.text.display import as_typed, figure, printable
from shardline.store.root import DEFAULT_ROOT

if TYPE_CHECKING:
    from shardline.pipelines.local.sweep.runner import SweepResult

Tries = Annotated[
    list[str] | None,
    typer.Option("--try", metavar="KEY=A,B", help="A setting and its values. Every combination is a trial."),
]
Finalists = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="How many trials go on after the first round. By default a quarter."),
]
Publish = Annotated[bool, typer.Option("--publish", help="Publish the best trial if the gate blesses it.")]


def sweep(
    data: SeveralData,
    tries: Tries = None,
    finalists: Finalists = None,
    publish: Publish = False,
    root: RootOption = DEFAULT_ROOT,
    name: Name = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
    runner: Annotated[str, typer.Option(hidden=True)] = "warm",
) -> None:
    """Try several settings on the same data, and compare them."""
    from shardline.cli.summary import print_summary
    from shardline.pipelines.local.sweep.grid import combinations
    from shardline.pipelines.local.sweep.runner import run_sweep

    if runner != "warm":
        raise bad_input("--runner", "a sweep's trials share one process on this machine", "Leave the option out.")
    started = time.monotonic()
    to_try = combinations(tries or [], config, overrides_from(assignments, preset))
    result = run_sweep(data, root, name, to_try, finalists, publish)
    if as_json:
        print_json(_as_json(result))
    else:
        _print_trials(result)
        print_summary(result.run, data, time.monotonic() - started)
    if publish and not result.run.blessed:
        raise typer.Exit(NOT_BLESSED)


def _as_json(result: "SweepResult") -> dict[str, Any]:
    trials = [trial.model_dump(exclude={"format_version", "curve"}) for trial in result.sweep.trials]
    return {
        "trials": trials,
        "best": trials[result.sweep.best],
        "metric": result.run.metric,
        "page": result.page,
        "run": result.run.model_dump(),
    }


def _print_trials(result: "SweepResult") -> None:
    from shardline.cli.summary import nearby

    rows = [["trial", *result.sweep.trials[0].settings, f"eval {result.run.metric}", "seconds", "outcome"]]
    for number, trial in result.sweep.ranked:
        values = [as_typed(value) for value in trial.settings.values()]
        outcome = f"best, {trial.outcome}" if number == result.sweep.best + 1 else trial.outcome
        rows.append([str(number), *values, figure(trial.score), f"{trial.seconds:.1f}", outcome])
    out.print()
    print_table(rows)
    out.print(printable(f"Their curves are in {nearby(result.page)}"))


def register(app: typer.Typer) -> None:
    app.command()(sweep)
