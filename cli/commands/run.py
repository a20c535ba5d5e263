"""The commands that run the pipeline on this machine."""

import time
from typing import Annotated, Any

import typer

import shardline
from shardline.cli.common import Assignments, Config, Data, Json, SeveralData, out, print_json
from shardline.core import storage
from shardline.core.settings.loading import load_settings, parse_assignments
from shardline.store.root import DEFAULT_ROOT

NOT_BLESSED = 3  # the exit status of a run whose model the gate refused
DEMO_STEPS = 200  # enough to find all of the demo's shapes

RootOption = Annotated[str, typer.Option("--root", metavar="ROOT", help="Where artifacts and models are kept.")]
Name = Annotated[str | None, typer.Option(help="The name to serve the model under. By default DATA's folder name.")]
Preset = Annotated[str | None, typer.Option(metavar="fast|accurate", help="How much training to do. [default: fast]")]
Runner = Annotated[
    str,
    typer.Option(
        metavar="warm|subprocess|docker",
        help="Run the stages in one process, or under KFP with a process or a container for each.",
    ),
]


def overrides_from(assignments: list[str] | None, preset: str | None) -> dict[str, Any]:
    """The settings given by --set and --preset."""
    overrides = parse_assignments(assignments or [])
    if preset:
        overrides["preset"] = preset
    return overrides


def run(
    data: SeveralData,
    root: RootOption = DEFAULT_ROOT,
    name: Name = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
    runner: Runner = "warm",
) -> None:
    """Train, evaluate and publish a model."""
    started = time.monotonic()
    settings = parse_assignments(assignments or [])
    result = shardline.run(data, root=root, name=name, preset=preset, config=config, settings=settings, runner=runner)
    show_result(result, data, time.monotonic() - started, as_json)


def show_result(
    result: "shardline.RunResult", data: list[str], seconds: float, as_json: bool, **json_fields: str
) -> None:
    """Print a run's result, and exit with NOT_BLESSED if the gate refused the model."""
    from shardline.cli.summary import print_summary

    if as_json:
        print_json(result.model_dump() | json_fields)
    else:
        print_summary(result, data, seconds)
    if not result.blessed:
        raise typer.Exit(NOT_BLESSED)


def demo(
    root: RootOption = DEFAULT_ROOT, preset: Preset = None, assignments: Assignments = None, as_json: Json = False
) -> None:
    """Run the whole pipeline on generated images of shapes."""
    from shardline.store.root import Root
    from shardline.tools.data.demo import write_demo_data

    assignments = demo_assignments(assignments or [], preset)
    demo_root = Root(storage.absolute(root))
    demo_root.create()
    data = storage.join(demo_root.location, "demo-data")
    write_demo_data(data)
    run([data], root=root, name="demo", preset=preset, assignments=assignments, as_json=as_json)


def demo_assignments(assignments: list[str], preset: str | None) -> list[str]:
    """The demo's short schedule, followed by the user's own settings so that those win.

    The schedule is left out where the backbone learns too, since that takes more steps.
    """
    settings = load_settings(None, overrides_from(assignments, preset))
    if settings.train.backbone == "auto":
        frozen = settings.preset == "fast" and settings.model.weights != "none"
    else:
        frozen = settings.train.backbone == "frozen"
    if not frozen:
        return assignments
    return [f"train.steps={DEMO_STEPS}", *assignments]


def stage(
    stage: Annotated[str, typer.Argument(help="example_gen, transform, trainer, evaluator or pusher.")],
    data: Data,
    root: RootOption = DEFAULT_ROOT,
    name: Name = None,
    run_id: Annotated[str | None, typer.Option(help="Shared by the stages of one run. By default the name.")] = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Run one stage alone, for other orchestrators."""
    from dataclasses import replace

    from shardline.pipelines.local.single_stage import run_stage
    from shardline.pipelines.request import make_request

    settings = load_settings(config, overrides_from(assignments, preset))
    request = make_request(data, root, name, settings, run_id)
    if not run_id:  # a generated id would differ from stage to stage
        request = replace(request, run_id=request.name)
    result = run_stage(stage.replace("-", "_"), request)
    if as_json:
        print_json(result.model_dump())
    else:
        out.print(result.path)


def register(app: typer.Typer) -> None:
    for command in (run, demo, stage):
        app.command()(command)
