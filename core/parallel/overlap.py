"""Keep two calls of a model under way, so that the cores have work between one call's ops and after its last."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

CALLS_AT_ONCE = 2

Item = TypeVar("Item")
Result = TypeVar("Result")


def two_at_a_time(call: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in order. The first call runs alone, since it traces and optimises the graph that the others use."""
    remaining = iter(items)
    yield from map(call, islice(remaining, 1))
    threads = ThreadPoolExecutor(CALLS_AT_ONCE)
    pending: deque[Future[Result]] = deque()
    try:
        for item in remaining:
            pending.append(threads.submit(call, item))
            if len(pending) > CALLS_AT_ONCE:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
