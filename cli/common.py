"""Arguments and output that several commands share."""

import json
from typing import Annotated, Any

import typer

from shardline.arguments import parse_assignments
from shardline.core.console import Shown, plain_console

Data = Annotated[str, typer.Argument(metavar="DATA", help="A folder or .zip of labelled images.", show_default=False)]
SeveralData = Annotated[
    list[str],
    typer.Argument(metavar="DATA...", help="Folders or .zips of labelled images, to join.", show_default=False),
]
Root = Annotated[str, typer.Option("--root", metavar="ROOT", help="Where artifacts and models are kept.")]
Name = Annotated[str | None, typer.Option(help="The name to serve the model under. By default DATA's folder name.")]
Preset = Annotated[
    str | None,
    typer.Option(
        metavar="fast|accurate|small",
        help="What to train. By default the name's own; for a new name, fast on a CPU and accurate on a GPU or TPU.",
    ),
]
Config = Annotated[str | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as train.steps=500.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]

NOT_BLESSED = 3  # the exit status of a run whose model the gate refused

out = plain_console()


def parsed(assignments: list[str] | None) -> dict[str, Any]:
    return parse_assignments(assignments or [])


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def finish(result: Shown, as_json: bool = False, status: int = 0) -> None:
    """Print the result, and exit with `status`."""
    if as_json:
        print_json(result.to_dict())
    else:
        result.show(out)
    if status:
        raise typer.Exit(status)
