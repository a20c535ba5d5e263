"""Calls on threads, with their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

CALLS_AT_ONCE = 2  # of a model, so that the cores have work between one call's ops and after its last

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(call: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int) -> Iterator[Result]:
    """`map`, which reads at most `ahead` items beyond the one whose result is next."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(call, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def two_at_a_time(call: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` for a model. The first call runs alone, since it traces and optimises the graph that the others use."""
    remaining = iter(items)
    yield from map(call, islice(remaining, 1))
    yield from map_ahead(call, remaining, threads=CALLS_AT_ONCE, ahead=CALLS_AT_ONCE)
