"""A process that calls the functions that its parent sends it, one after the other, and so keeps what they import.

Each line on standard input is a pickled function in base64. An empty line means that no more will come.
"""

import base64
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable

from shardline.core import process
from shardline.core.errors import ShardlineError
from shardline.core.parallel.signals import STOP_SECONDS

Work = Callable[[], object]
NO_MORE_WORK = b"\n"


def encode(work: Work) -> bytes:
    return base64.b64encode(pickle.dumps(work)) + b"\n"


def _listen(lines: queue.SimpleQueue[bytes]) -> None:
    """The parent holds standard input open for as long as it lives and wants the work done."""
    with open(os.dup(sys.stdin.fileno()), "rb") as from_parent:
        for line in from_parent:
            lines.put(line)
    lines.put(NO_MORE_WORK)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(128 + signal.SIGKILL)


def main() -> None:
    succeeded = process.skip_teardown(status_of_failure=1)
    process.take_over()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as SIGTERM
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[lines], daemon=True).start()
    try:
        for line in iter(lines.get, NO_MORE_WORK):
            work = pickle.loads(base64.b64decode(line))
            work()
    except ShardlineError as error:  # the stage's status has it too
        sys.exit(f"Error: {error}")
    succeeded.set()


if __name__ == "__main__":
    main()
