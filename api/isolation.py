"""Work that sets TensorFlow up for Keras 2, done in a child process so that the caller's own stays as it is."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from shardline.core.errors import ShardlineError, full_disk_explained
from shardline.core.libraries import require
from shardline.core.progress import Progress

Outcome = TypeVar("Outcome")


def call(work: Callable[[Progress], Outcome], progress: Progress, isolated: bool) -> Outcome:
    """`work(progress)`. To be `isolated`, the work and its outcome have to be picklable."""
    require("tensorflow")
    if not isolated:
        return work(progress)
    from shardline.pipelines.local import children, worker

    receiver, sender = Pipe(duplex=False)
    command = [sys.executable, "-m", worker.__name__]
    environment = os.environ | children.ENVIRONMENT
    # After Ctrl-C, leaving the context closes the worker's standard input, which stops it.
    with (
        receiver,
        subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[sender.fileno()], env=environment) as child,
    ):
        with sender:
            children.send(child, worker.encode(partial(_answer, work, sender.fileno())) + worker.NO_MORE_WORK)
        kind, outcome = _follow(receiver, progress)
        child.wait()
    if kind == "raise":
        raise outcome
    return outcome


def _follow(receiver: Connection, progress: Progress) -> tuple[str, Any]:
    """Show the child's progress until its last message."""
    while True:
        try:
            kind, *contents = receiver.recv()
        except EOFError:
            return "raise", ShardlineError("The work crashed or was killed, perhaps for lack of memory.")
        if kind in ("return", "raise"):
            return kind, contents[0]
        getattr(progress, kind)(*contents)


def _answer(work: Callable[[Progress], object], descriptor: int) -> None:
    """In the child. An error that Shardline cannot explain ends it with a traceback."""
    parent = _Parent(descriptor)
    try:
        with full_disk_explained("this machine", "Free some space, and try again."):
            parent.send("return", work(parent))
    except (ShardlineError, OSError) as error:
        parent.send("raise", error)


class _Parent(Progress):
    def __init__(self, descriptor: int) -> None:
        self._sender = Connection(descriptor, readable=False)
        self._lock = threading.Lock()

    def send(self, *message: object) -> None:
        with self._lock:
            self._sender.send(message)

    def start(self, activity: str, total: int, unit: str = "images") -> None:
        self.send("start", activity, total, unit)

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self.send("advance", amount, detail)

    def expect(self, seconds_left: float) -> None:
        self.send("expect", seconds_left)

    def note(self, message: str) -> None:
        self.send("note", message)
