"""The commands that run the pipeline on this machine."""

from typing import Annotated

import typer

import shardline
from shardline.arguments import DEFAULT_ROOT
from shardline.cli.common import (
    NOT_BLESSED,
    Assignments,
    Config,
    Data,
    Json,
    Name,
    Preset,
    Root,
    SeveralData,
    finish,
    parsed,
)
from shardline.core.errors import bad_input

Runner = Annotated[
    str,
    typer.Option(
        metavar="warm|subprocess|docker",
        help="Run the stages in one process, or under KFP with a process or a container for each.",
    ),
]
Tries = Annotated[
    list[str] | None,
    typer.Option("--try", metavar="KEY=A,B", help="A setting and its values. Every combination is a trial."),
]
Finalists = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="How many trials go on after the first round. By default a quarter."),
]


def run(
    data: SeveralData,
    root: Root = DEFAULT_ROOT,
    name: Name = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
    runner: Runner = "warm",
) -> None:
    """Train, evaluate and publish a model."""
    settings = parsed(assignments)
    result = shardline.run(data, root=root, name=name, preset=preset, config=config, settings=settings, runner=runner)
    finish(result, as_json, 0 if result.blessed else NOT_BLESSED)


def demo(
    root: Root = DEFAULT_ROOT, preset: Preset = None, assignments: Assignments = None, as_json: Json = False
) -> None:
    """Run the whole pipeline on generated images of shapes."""
    result = shardline.demo(root=root, preset=preset, settings=parsed(assignments))
    finish(result, as_json, 0 if result.blessed else NOT_BLESSED)


def stage(
    stage: Annotated[str, typer.Argument(help="example_gen, transform, trainer, evaluator or pusher.")],
    data: Data,
    root: Root = DEFAULT_ROOT,
    name: Name = None,
    run_id: Annotated[str | None, typer.Option(help="Shared by the stages of one run. By default the name.")] = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Run one stage alone, for other orchestrators."""
    settings = parsed(assignments)
    result = shardline.stage(
        stage,
        data,
        root=root,
        name=name,
        run_id=run_id,
        preset=preset,
        config=config,
        settings=settings,
        isolated=False,
    )
    finish(result, as_json)


def sweep(
    data: SeveralData,
    tries: Tries = None,
    finalists: Finalists = None,
    publish: Annotated[bool, typer.Option("--publish", help="Publish the best trial if the gate blesses it.")] = False,
    root: Root = DEFAULT_ROOT,
    name: Name = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
    runner: Annotated[str, typer.Option(hidden=True)] = "warm",
) -> None:
    """Try several settings on the same data, and compare them."""
    if runner != "warm":
        raise bad_input("--runner", "a sweep's trials share one process on this machine", "Leave the option out.")
    result = shardline.sweep(
        data,
        tries=tries or [],
        finalists=finalists,
        publish=publish,
        root=root,
        name=name,
        preset=preset,
        config=config,
        settings=parsed(assignments),
    )
    finish(result, as_json, NOT_BLESSED if publish and not result.run.blessed else 0)


COMMANDS = (run, demo, stage, sweep)
