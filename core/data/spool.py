"""A list that only grows, and that moves into a temporary file when it gets long."""

import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TypeVar

from shardline.core.errors import full_disk_explained

Item = TypeVar("Item")

MOST_BYTES_IN_MEMORY = 4_000_000


class Spool(Sequence[Item]):
    """Items are pickled, so each reading gives a new copy. Any thread may add or read one."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._lock = threading.Lock()
        self._offsets = array("q", [0])  # where each item starts, and where the last one ends
        self._file: IO[bytes] | None = None
        self._bytes_in_file = 0
        self._unwritten = bytearray()  # what follows the file's content
        self.extend(items)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Item:  # type: ignore[override]  # it has no slices
        if not 0 <= number < len(self):
            raise IndexError(number)
        item: Item = pickle.loads(self._read(self._offsets[number], self._offsets[number + 1]))
        return item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spool) and list(self) == list(other)

    def add(self, item: Item) -> int:
        """Returns its number."""
        content = pickle.dumps(item)
        with self._lock:
            self._unwritten += content
            self._offsets.append(self._offsets[-1] + len(content))
            number = len(self) - 1
        if len(self._unwritten) > MOST_BYTES_IN_MEMORY:
            self.flush()
        return number

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            self.add(item)

    def flush(self) -> None:
        """Move the items that are still in memory into the file."""
        with self._lock, full_disk_explained(tempfile.gettempdir(), "Free some space there, or set TMPDIR."):
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            remaining = bytes(self._unwritten)
            while remaining:  # a disk that is filling up takes a part, and refuses the rest
                written = os.pwrite(self._file.fileno(), remaining, self._offsets[-1] - len(remaining))
                remaining = remaining[written:]
            self._bytes_in_file = self._offsets[-1]
            self._unwritten = bytearray()

    def _read(self, start: int, end: int) -> bytes | bytearray:
        with self._lock:
            if self._file is None or start >= self._bytes_in_file:
                return self._unwritten[start - self._bytes_in_file : end - self._bytes_in_file]
        return os.pread(self._file.fileno(), end - start, start)
