"""Produce items in another thread, a bounded number ahead of their use."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


class ReadAhead(Generic[Item]):
    """Iterates over `items` while its context is open. An error in them is raised after the items before it.

    At most `capacity` items wait. Then the thread pauses. With `patience`, it discards the oldest item and carries on
    once that many seconds have passed since it added the one before.
    """

    def __init__(self, items: Iterator[Item], capacity: int, patience: float | None = None) -> None:
        self._items = items
        self._waiting: deque[Item] = deque(maxlen=capacity)
        self._patience = patience
        self._changed = threading.Condition()
        self._ended = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._produce, name="read-ahead", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Wait for the thread, so that the caller can close what it reads from."""
        self._end()
        self._thread.join()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            if not self._waiting:
                raise self._error or StopIteration
            self._changed.notify_all()
            return self._waiting.popleft()

    def _produce(self) -> None:
        added = 0.0
        try:
            for item in self._items:
                timeout = None if self._patience is None else added + self._patience - time.monotonic()
                with self._changed:
                    self._changed.wait_for(lambda: len(self._waiting) != self._waiting.maxlen or self._ended, timeout)
                    if self._ended:
                        return
                    self._waiting.append(item)
                    added = time.monotonic()
                    self._changed.notify_all()
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()
