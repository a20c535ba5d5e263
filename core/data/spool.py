"""Lists that are too long for memory."""

import pickle
import tempfile
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TypeVar, overload

from shardline.core.errors import full_disk_explained

Item = TypeVar("Item")

MOST_BYTES_IN_MEMORY = 4_000_000
MOST_IN_A_LIST = 5000


class _File(tempfile.SpooledTemporaryFile[bytes]):
    """Pickles one after the other.

    SQLite would take no less code, since items are only found by position. And it is slow to open, which a data set
    with a JSON file for each image would pay for every list in them.
    """

    def __init__(self) -> None:
        super().__init__(MOST_BYTES_IN_MEMORY)
        self.lock = threading.Lock()
        self.offsets = array("q", [0])  # where each item starts, and where the last one ends

    def __del__(self) -> None:
        with suppress(OSError):  # a full disk has been reported already
            self.close()


class Spool(Sequence[Item]):
    """A list that only grows, and that moves into a temporary file when it gets long.

    Items are pickled, so each reading gives a new copy. Any thread may add or read one.
    """

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = _File()
        self._numbers = array("q")  # of its items in the file, which it shares with the selections from it
        self.extend(items)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Item]:
        return map(self._read, self._numbers)

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | Sequence[Item]:
        return selected(self, range(len(self))[index]) if isinstance(index, slice) else self._read(self._numbers[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spool) and list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        """Beam's workers cannot reach the file, so they get a list."""
        return list, (list(self),)

    def add(self, item: Item) -> int:
        """Returns its position."""
        content = pickle.dumps(item)
        file = self._file
        with file.lock:
            try:
                file.seek(file.offsets[-1])
                file.write(content)
                file.flush()
            except OSError:
                with full_disk_explained(tempfile.gettempdir(), "Free some space there, or set TMPDIR."):
                    raise
            file.offsets.append(file.offsets[-1] + len(content))
            self._numbers.append(len(file.offsets) - 2)
            return len(self._numbers) - 1

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            self.add(item)

    def _read(self, number: int) -> Item:
        file = self._file
        with file.lock:
            start = file.seek(file.offsets[number])
            content = file.read(file.offsets[number + 1] - start)
        item: Item = pickle.loads(content)
        return item


def spooled(items: Iterable[Item]) -> Sequence[Item]:
    """A plain list if the items are few, since that is quicker to read. Otherwise a `Spool`."""
    remaining = iter(items)
    first = list(islice(remaining, MOST_IN_A_LIST + 1))
    if len(first) <= MOST_IN_A_LIST:
        return first
    spool = Spool(chain(first, remaining))
    spool._file.rollover()
    return spool


def selected(items: Sequence[Item], positions: Iterable[int]) -> Sequence[Item]:
    """The items at these positions, in that order. Those of a `Spool` stay in its file."""
    if not isinstance(items, Spool):
        return [items[position] for position in positions]
    selection: Spool[Item] = Spool()
    selection._file = items._file
    selection._numbers = array("q", (items._numbers[position] for position in positions))
    return selection
