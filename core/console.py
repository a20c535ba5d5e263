"""How results are shown. Each has one display, which is both its command's output and its `repr`."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from shardline.core.bars import Bars
from shardline.core.progress import Progress
from shardline.core.text.display import figure, printable


def plain_console(**options: Any) -> Console:
    """Labels and file names are never read as Rich markup, and paths are never broken across lines."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, **options)


err = plain_console(stderr=True)


class Shown(BaseModel):
    """A command's result. A field with `exclude=True` is left out of the JSON."""

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return json.loads(json.dumps(self._json()))

    def show(self, out: Console) -> None:
        raise NotImplementedError

    def _json(self) -> dict[str, Any]:
        return self.model_dump()

    def __repr__(self) -> str:
        text = io.StringIO()
        self.show(plain_console(file=text, force_terminal=False, force_jupyter=False))
        return text.getvalue().strip("\n")

    __str__ = __repr__


def nearby(location: str) -> str:
    """A path as short as it can be typed from here."""
    return location.removeprefix(os.getcwd() + os.sep)


def print_row(out: Console, title: str, text: str, style: str = "") -> None:
    out.print(Text.assemble((f"  {title:<9}", "bold"), (printable(text), style)))


def print_scores(
    out: Console,
    metric: str,
    metrics: Mapping[str, Mapping[str, float | None]],
    intervals: Mapping[str, Mapping[str, tuple[float, float]]],
    leaked: Mapping[str, int],
) -> None:
    """One row for each split, with the gate's `metric` first."""
    for split, figures in metrics.items():
        parts = []
        for name in sorted(figures, key=lambda name: name != metric):
            part = f"{name} {figure(figures[name])}"
            if interval := intervals.get(split, {}).get(name):
                low, high = interval
                explanation = "95% interval " if name == metric else ""
                part += f" ({explanation}{figure(low)}–{figure(high)})"
            parts.append(part)
        if leaked.get(split):
            parts.append(f"(flattered: train holds a near copy of {leaked[split]} of its images)")
        print_row(out, split.capitalize(), "   ".join(parts))


def print_table(out: Console, rows: list[list[str]]) -> None:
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
