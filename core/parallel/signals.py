"""Stopping in good order, when a node is preempted or someone presses Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SECONDS = 60  # for a stage to save its checkpoint and release its lock


def unwind_on_sigterm() -> None:
    """A second SIGTERM is ignored, since it would cut short the saving that the first one began."""

    def leave(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, leave)


@contextmanager
def stop_deferred() -> Iterator[Callable[[], bool]]:
    """SIGTERM and Ctrl-C take effect only after the context. Inside, the function tells whether one has come."""
    received: list[int] = []
    numbers = [signal.SIGTERM, signal.SIGINT] if threading.current_thread() is threading.main_thread() else []
    numbers = [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
