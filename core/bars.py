"""Progress bars with rate and time left. Where there is no terminal, only notes and outcomes are printed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich import progress as rich_progress
from rich.console import Console
from rich.table import Column
from rich.text import Text

from shardline.core.progress import Progress
from shardline.core.text.display import printable


class _RateColumn(rich_progress.ProgressColumn):
    """The count, and once they are known, the rate and the time left."""

    def render(self, task: rich_progress.Task) -> Text:
        if not task.started or task.total is None or task.fields.get("done"):
            return Text()
        parts = [f"{task.completed:.0f}/{task.total:.0f}"]
        if task.speed and task.time_remaining is not None:
            minutes, seconds = divmod(int(task.time_remaining), 60)
            parts.append(f"{task.speed:.1f} {task.fields['unit']}/s")
            parts.append(f"{minutes}:{seconds:02d} left")
        return Text("  ".join(parts), style="cyan")


class Bar(Progress):
    """One line of the display."""

    def __init__(self, display: rich_progress.Progress, title: str) -> None:
        self._display = display
        self._title = title
        self._task = display.add_task(title, total=None, activity="starting", unit="")
        self._activity = ""

    def start(self, activity: str, total: int, unit: str = "images") -> None:
        self._activity = activity
        self._display.reset(self._task, start=bool(total), total=total or 1, visible=True, activity=activity, unit=unit)

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self._display.update(self._task, advance=amount, activity=f"{self._activity}  {detail}".strip())

    def note(self, message: str) -> None:
        self._display.console.print(Text(f"{self._title:<11} {printable(message)}", style="dim"), soft_wrap=True)

    def finish(self, outcome: str) -> None:
        self._display.reset(self._task, total=1, completed=1, activity=outcome, done=True)
        if self._display.disable:
            self.note(outcome)

    def hide(self) -> None:
        self._display.update(self._task, visible=False)


class Bars:
    """The display, shown while its context is open. With `keep`, the bars stay on the screen afterwards."""

    def __init__(self, console: Console, keep: bool = False) -> None:
        self._display = rich_progress.Progress(
            rich_progress.TextColumn("{task.description:<11}", style="bold", markup=False),
            rich_progress.BarColumn(bar_width=20),
            _RateColumn(table_column=Column(no_wrap=True)),
            rich_progress.TextColumn("{task.fields[activity]}", markup=False, table_column=Column()),
            console=console,
            transient=not keep,
            disable=not console.is_terminal,
            refresh_per_second=4,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._display.disable:
            self._display.stop()

    def watch(self, title: str) -> Bar:
        """Add a bar."""
        return Bar(self._display, title)

    @contextmanager
    def passing(self, title: str) -> Iterator[Bar]:
        """A temporary bar, shown from its first `start` until the context ends."""
        bar = self.watch(title)
        bar.hide()
        try:
            yield bar
        finally:
            bar.hide()
