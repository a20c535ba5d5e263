"""An image's boxes outside Python's objects. As tuples of floats they would be most of a large data set's memory."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar, overload

from shardline.core.data.spool import Spool

Row = TypeVar("Row", bound=tuple[Any, ...])


class Packed(Sequence[Row]):
    """Named tuples of one kind, which come out exactly as they went in. It equals any list or tuple of the same."""

    __slots__ = ("_kind", "_length", "_number", "_store")

    def __init__(self, kind: type[Row], length: int, store: Sequence[bytes], number: int) -> None:
        """The pickled rows are `store[number]`."""
        self._kind: Any = kind
        self._length = length
        self._store = store
        self._number = number

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy takes its own rows along, and not the others in the store."""
        return Packed, (self._kind, self._length, (self._store[self._number],), 0)

    def _rows(self) -> tuple[Row, ...]:
        return _unpacked(self._kind, self._store[self._number])

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows())

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        return self._rows()[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packed | list | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))


def packed(kind: type[Row], rows: Iterable[Iterable[Any]], spool: Spool[bytes] | None = None) -> Sequence[Row]:
    """The rows are kept in `spool`, or else in memory, in a fifth of their size."""
    plain_rows = [tuple(row) for row in rows]
    if not plain_rows:
        return ()
    content = pickle.dumps(plain_rows)
    if spool is None:
        return Packed(kind, len(plain_rows), (content,), 0)
    return Packed(kind, len(plain_rows), spool, spool.add(content))


@lru_cache(maxsize=8)  # an image's boxes are usually read several times in a row
def _unpacked(kind: Any, content: bytes) -> tuple[Any, ...]:
    return tuple(kind(*row) for row in pickle.loads(content))
