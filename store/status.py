"""A stage's progress and outcome, in `<root>/runs/<id>/<stage>.json`. KFP itself reports only success or failure."""

import threading
import time
from contextlib import suppress
from typing import Literal

from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.storage.stored import Stored

WRITE_EVERY = 0.25  # seconds
WRITE_TO_BUCKET_EVERY = 2.0  # an object takes one write a second


class StageStatus(Stored):
    state: Literal["running", "done", "failed", "stopped"] = "running"
    activity: str = ""
    total: int = 0
    completed: int = 0
    unit: str = ""
    detail: str = ""
    seconds_left: float | None = None  # of the activity, where it knows better than its rate
    notes: list[str] = []  # noqa: RUF012
    seconds: float = 0
    written: float = 0  # seconds since 1970
    uses: list[str] = []  # noqa: RUF012  # folders below the root that `clean` must leave alone
    reused: bool = False
    error: str = ""
    exit_status: int = 0


class StatusFile(Progress):
    """Progress that keeps a stage's status file up to date, and passes every report on to `display`."""

    def __init__(self, location: str, display: Progress | None = None) -> None:
        self._location = location
        self._display = display or Progress()
        self._status = StageStatus()
        self._write_interval = WRITE_TO_BUCKET_EVERY if storage.is_remote(location) else WRITE_EVERY
        self._change_lock = threading.RLock()
        self._write_lock = threading.Lock()
        self._started = time.monotonic()
        self._last_change = self._started
        self._pending_write: threading.Timer | None = None
        self.update()

    def update(self, **changes: object) -> None:
        """Change fields of the status, and write it at once."""
        self._change(**changes)
        self._write()

    def start(self, activity: str, total: int, unit: str = "images") -> None:
        self._display.start(activity, total, unit)
        self.update(activity=activity, total=total, unit=unit, completed=0, detail="", seconds_left=None)

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self._display.advance(amount, detail)
        with self._change_lock:
            self._status.completed += amount
            self._status.detail = detail
            self._write_soon()

    def expect(self, seconds_left: float) -> None:
        self._display.expect(seconds_left)
        with self._change_lock:
            self._status.seconds_left = round(seconds_left)  # written with the next advance

    def note(self, message: str) -> None:
        self._display.note(message)
        self.update(notes=[*self._status.notes, message])

    def use(self, folder: str) -> None:
        """Tell `clean` that the stage needs this folder below the root."""
        self.update(uses=[*self._status.uses, folder])

    def _change(self, **changes: object) -> None:
        """Apply the changes in memory, and bring the status's times up to date. The caller then writes it."""
        with self._change_lock:
            if self._pending_write:
                self._pending_write.cancel()
                self._pending_write = None
            self._last_change = time.monotonic()
            changes["seconds"] = round(self._last_change - self._started, 2)
            changes["written"] = round(time.time(), 3)
            self._status = self._status.model_copy(update=changes)

    def _write(self) -> None:
        with self._write_lock:
            self._status.write(self._location)

    def _write_soon(self) -> None:
        """Once the interval has passed, and on another thread: a training step never waits for a bucket."""
        if self._pending_write is None:
            delay = self._last_change + self._write_interval - time.monotonic()
            self._pending_write = threading.Timer(max(delay, 0), self._write_if_still_pending)
            self._pending_write.start()

    def _write_if_still_pending(self) -> None:
        with self._write_lock:
            with self._change_lock:
                if self._pending_write is not threading.current_thread():
                    return
                self._change()
            with suppress(ShardlineError, OSError):  # the stage's own writes report a full disk or an outage
                self._status.write(self._location)
