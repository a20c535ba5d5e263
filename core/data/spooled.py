"""A long list in a temporary file, and selections from it that take eight bytes an item."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar, overload

from shardline.core.data.spool import Spool

Item = TypeVar("Item")

MOST_IN_MEMORY = 5000


def spooled(items: Iterable[Item]) -> Sequence[Item]:
    """A list if the items are few. Otherwise they are kept in a file, and each is read anew when it is asked for."""
    remaining = iter(items)
    first = list(islice(remaining, MOST_IN_MEMORY + 1))
    if len(first) <= MOST_IN_MEMORY:
        return first
    file = Spool(chain(first, remaining))
    file.flush()
    return _Spooled(file, range(len(file)))


def selected(items: Sequence[Item], positions: Iterable[int]) -> Sequence[Item]:
    """The items at these positions, in that order. Those that are in a file stay there."""
    if isinstance(items, _Spooled):
        return _Spooled(items.file, array("q", (items.numbers[position] for position in positions)))
    return [items[position] for position in positions]


class _Spooled(Sequence[Item]):
    def __init__(self, file: Spool[Item], numbers: Sequence[int]) -> None:
        self.file = file
        self.numbers = numbers  # of its items in the file

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Item]:
        return map(self.file.__getitem__, self.numbers)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | Sequence[Item]:
        if isinstance(index, slice):
            return _Spooled(self.file, self.numbers[index])
        return self.file[self.numbers[index]]

    def __reduce__(self) -> tuple[Any, ...]:
        """Beam's workers cannot reach the file, so they get a list."""
        return list, (list(self),)
