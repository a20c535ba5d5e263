"""Servers and other background work that a test starts, waits for, and stops."""

import socket
import subprocess
import time
from contextlib import contextmanager


@contextmanager
def started(*command):
    with subprocess.Popen([str(word) for word in command]) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


def wait_until(ready, process):
    """Wait about five minutes for `ready()`, and fail at once if the process ends."""
    for _ in range(3000):
        assert process.poll() is None, f"{process.args[0]} has ended"
        if ready():
            return
        time.sleep(0.1)
    raise AssertionError(f"{process.args[0]} never got ready")


def eventually(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never came about")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
