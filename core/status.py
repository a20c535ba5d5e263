"""A stage's progress and outcome, in `<root>/runs/<id>/<stage>.json`. KFP itself reports only success or failure."""

import threading
import time
from typing import Literal

from shardline.core.progress import Progress
from shardline.core.stored import Stored

WRITE_EVERY = 0.25  # seconds


class StageStatus(Stored):
    state: Literal["running", "done", "failed"] = "running"
    activity: str = ""
    total: int = 0
    completed: int = 0
    unit: str = ""
    detail: str = ""
    notes: list[str] = []  # noqa: RUF012
    seconds: float = 0
    key: str = ""  # of the artifact, when done
    reused: bool = False
    error: str = ""
    exit_status: int = 0


class StatusFile(Progress):
    def __init__(self, location: str) -> None:
        self._location, self._status = location, StageStatus()
        self._lock = threading.RLock()
        self._started = self._written = time.monotonic()
        self.update()

    def update(self, **changes: object) -> None:
        with self._lock:
            self._written = time.monotonic()
            changes["seconds"] = round(self._written - self._started, 2)
            self._status = self._status.model_copy(update=changes)
            self._status.write(self._location)

    def start(self, activity: str, total: int, unit: str = "images") -> None:
        self.update(activity=activity, total=total, unit=unit, completed=0, detail="")

    def advance(self, amount: int = 1, detail: str = "") -> None:
        with self._lock:
            self._status.completed += amount
            self._status.detail = detail
            if time.monotonic() - self._written > WRITE_EVERY:
                self.update()

    def note(self, message: str) -> None:
        self.update(notes=[*self._status.notes, message])
