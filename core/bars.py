"""Progress bars with rate and time left. Where there is no terminal, they become lines of a log."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from rich import progress as rich_progress
from rich.console import Console
from rich.table import Column
from rich.text import Text

from shardline.core.progress import Progress
from shardline.core.text.display import printable, rate

LOG_EVERY = 20.0  # seconds; on a busy machine, too, no log is then silent for 30
RATE_PERIOD = 120.0  # seconds; long enough to average over training's pauses for scoring


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{seconds:02d}" if hours else f"{minutes}:{seconds:02d}"


def _pace(task: rich_progress.Task) -> str:
    """The count, the rate and the time left. Until there is a rate, the time that has gone by."""
    if task.fields.get("done"):
        return ""
    elapsed = time.monotonic() - task.fields["since"]
    so_far = f"{_clock(elapsed)} so far"
    if not task.started or task.total is None:
        return so_far
    count = f"{task.completed:.0f}/{task.total:.0f}"
    if not task.speed or task.completed >= task.total:
        return f"{count}  {so_far}"
    left = task.fields.get("seconds_left")
    if left is None:
        left = (task.total - task.completed) / task.speed
    return f"{count}  {rate(task.speed)} {task.fields['unit']}/s  {_clock(left)} left"


def _line(title: str, message: str) -> Text:
    return Text(f"{title:<11} {printable(message)}", style="dim")


class _PaceColumn(rich_progress.ProgressColumn):
    def render(self, task: rich_progress.Task) -> Text:
        return Text(_pace(task), style="cyan")


class Bar(Progress):
    """One line of the display."""

    def __init__(self, display: rich_progress.Progress, title: str) -> None:
        self._display = display
        self._title = title
        self._task = display.add_task(title, total=None, activity="starting", unit="", since=time.monotonic())
        self._activity = ""

    def start(self, activity: str, total: int, unit: str = "images") -> None:
        self._activity = activity
        self._display.reset(
            self._task,
            start=bool(total),
            total=total or 1,
            visible=True,
            activity=activity,
            unit=unit,
            since=time.monotonic(),
        )

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self._display.update(self._task, advance=amount, activity=f"{self._activity}  {detail}".strip())

    def expect(self, seconds_left: float) -> None:
        self._display.update(self._task, seconds_left=seconds_left)

    def note(self, message: str) -> None:
        self._display.console.print(_line(self._title, message), soft_wrap=True)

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
            _PaceColumn(table_column=Column(no_wrap=True)),
            rich_progress.TextColumn("{task.fields[activity]}", markup=False, table_column=Column()),
            console=console,
            transient=not keep,
            disable=not console.is_terminal or console.is_dumb_terminal,
            refresh_per_second=4,
            speed_estimate_period=RATE_PERIOD,
            redirect_stdout=False,
        )
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        if not self._display.disable:
            self._exits.enter_context(self._display)
        elif not self._display.console.quiet:
            self._exits.enter_context(_logged(self._display))
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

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


@contextmanager
def _logged(display: rich_progress.Progress) -> Iterator[None]:
    """Write a line for each unfinished bar at regular times, whatever the work itself is doing."""
    opened = time.monotonic()
    closed = threading.Event()

    def write_lines(console: Console) -> None:
        while not closed.wait(LOG_EVERY):
            unfinished = [task for task in display.tasks if task.visible and not task.fields.get("done")]
            lines = [_line(task.description, f"{task.fields['activity']}  {_pace(task)}") for task in unfinished]
            for line in lines or [_line("Waiting", f"{_clock(time.monotonic() - opened)} so far")]:
                with suppress(OSError):  # the work goes on without its log
                    console.print(line, soft_wrap=True)

    with _never_silenced(display.console) as console:
        writer = threading.Thread(target=write_lines, args=[console], daemon=True)
        writer.start()
        try:
            yield
        finally:
            closed.set()
            writer.join()


@contextmanager
def _never_silenced(console: Console) -> Iterator[Console]:
    """Standard error's descriptor is redirected while noisy native code runs. A duplicate still reaches the log."""
    if console.file is not sys.__stderr__:
        yield console
        return
    with open(os.dup(console.file.fileno()), "w", encoding=console.encoding, errors="backslashreplace") as duplicate:
        yield Console(file=duplicate)
