"""Arguments and output that several commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.cells import cell_len, set_cell_size
from rich.console import Console

from shardline.core.bars import Bars
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings, parse_assignments
from shardline.core.settings.schema import Settings
from shardline.core.text.display import printable

Data = Annotated[str, typer.Argument(metavar="DATA", help="A folder or .zip of labelled images.", show_default=False)]
ModelPath = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's folder, or ROOT/serving/NAME for the newest.")
]
SeveralData = Annotated[
    list[str],
    typer.Argument(metavar="DATA...", help="Folders or .zips of labelled images, to join.", show_default=False),
]
Config = Annotated[str | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as train.steps=500.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]

# Labels and file names are never read as Rich markup, and paths are never broken across lines.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def settings_from(config: str | None, assignments: list[str] | None) -> Settings:
    return load_settings(config, parse_assignments(assignments or []))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: list[list[str]]) -> None:
    """The first row is the heading. Nothing is cut or folded, so that an id can be copied."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for index, row in enumerate(rows):
        cells = [set_cell_size(cell, width) for cell, width in zip(row, widths, strict=True)]
        out.print("  ".join(cells).rstrip(), style="bold" if index == 0 else "")


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A bar on standard error for work done in this process."""
    with Bars(err) as bars:
        yield bars.watch(title)
