"""Produce items in another thread, a bounded number ahead of their use."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


class ReadAhead(Generic[Item]):
    """Iterates over `items` while its context is open. An error in them is raised after the items before it.

    At most `capacity` items wait. Then the thread pauses or, with `drop_oldest`, carries on and discards the oldest.
    """

    def __init__(self, items: Iterator[Item], capacity: int, drop_oldest: bool = False) -> None:
        self._items = items
        self._waiting: deque[Item] = deque(maxlen=capacity)
        self._drop_oldest = drop_oldest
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
        try:
            for item in self._items:
                with self._changed:
                    self._changed.wait_for(lambda: self._has_room() or self._ended)
                    if self._ended:
                        return
                    self._waiting.append(item)
                    self._changed.notify_all()
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _has_room(self) -> bool:
        return self._drop_oldest or len(self._waiting) != self._waiting.maxlen

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()
