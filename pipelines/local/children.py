"""The processes that do a local run's work, while the calling process only watches.

So a crash can be explained, all that libraries print goes to a log, and the caller's own TensorFlow is left alone.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from shardline.components.base.parameters import needs_network
from shardline.core import storage
from shardline.core.errors import ShardlineError, full_disk, full_disk_explained
from shardline.core.parallel.signals import STOP_SECONDS
from shardline.pipelines.watch import Watcher, raise_failure
from shardline.store.request import Request

POLL_SECONDS = 0.2
BUCKET_POLL_SECONDS = 1.0
KILL_AFTER_SECONDS = STOP_SECONDS + 10  # by then KFP's driver has killed its own children
FULL_DISK_BYTES = 2**20  # with less free space than this, a disk counts as full
LOG = "pipeline.log"
ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "PYTHONSAFEPATH": "1",  # no file in the user's working folder shadows a module
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # looking for them reads the metadata of every installed package
}

Child = subprocess.Popen[bytes]


class Children:
    """Starts a run's processes, and waits for them. Each stops by itself when its standard input closes."""

    def __init__(self, request: Request, watcher: Watcher, log: IO[bytes], exits: ExitStack) -> None:
        self._request = request
        self._watcher = watcher
        self._log = log
        self._exits = exits

    def start(self, module: str, *arguments: str) -> Child:
        environment = os.environ | ENVIRONMENT
        if not needs_network(self._request):
            # On Google's machines the metadata server gives credentials. A run that needs none never asks for it.
            environment["NO_GCE_CHECK"] = "true"
        command = [sys.executable, "-m", module, *arguments]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=self._log, stderr=self._log, env=environment)
        self._exits.callback(_stop, child)
        return child

    def wait_for(self, child: Child) -> None:
        """Show the run's progress until the process ends, and raise its failure."""
        poll_seconds = BUCKET_POLL_SECONDS if storage.is_remote(self._request.root.location) else POLL_SECONDS
        while child.poll() is None:
            self._watcher.refresh()
            with suppress(subprocess.TimeoutExpired):
                child.wait(poll_seconds)
        raise_failure(self._watcher.refresh())
        if child.returncode != 0:
            raise _unrecorded_failure(self._request)


def send(child: Child, message: bytes) -> None:
    assert child.stdin
    with suppress(BrokenPipeError):  # it has died, which `wait_for` reports
        child.stdin.write(message)
        child.stdin.flush()


@contextmanager
def children_of(request: Request, watcher: Watcher) -> Iterator[Children]:
    """The context has to take the run to its end. Leaving it earlier lets the stages save their work and stop."""
    try:
        with (
            full_disk_explained(request.root.location),
            storage.staged(request.root.run(request.run_id)) as (log_folder, _),
            ExitStack() as exits,
        ):
            os.makedirs(log_folder, exist_ok=True)
            log = exits.enter_context(open(os.path.join(log_folder, LOG), "ab"))
            yield Children(request, watcher, log, exits)
    except (KeyboardInterrupt, SystemExit):
        watcher.refresh()  # shows what the Trainer saved
        raise
    if not watcher.finished:  # KFP can mistake a container that died for a success
        raise _unrecorded_failure(request)


def _stop(child: Child) -> None:
    assert child.stdin
    child.terminate()
    with suppress(BrokenPipeError):
        child.stdin.close()
    try:
        child.wait(KILL_AFTER_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def _unrecorded_failure(request: Request) -> ShardlineError:
    """The error for a run that ended early although no stage recorded why."""
    root = request.root.location
    if not storage.is_remote(root) and shutil.disk_usage(root).free < FULL_DISK_BYTES:
        return full_disk(root)  # the stage had no room even for its error message
    log = request.root.run(request.run_id, LOG)
    return ShardlineError(f"A stage crashed or was killed, perhaps for lack of memory. Its output is in {log}")
