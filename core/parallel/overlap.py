"""Calls on threads, with their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from shardline.core.parallel.resources import keep_freed_memory, usable_cores

REQUESTS_AT_ONCE = 16  # to a bucket
PENDING_PER_CORE = 8
CALLS_AT_ONCE = 2  # of a model, so that the cores have work between one call's ops and after its last

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(pool: Executor, call: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """`map`, which reads at most `ahead` items beyond the one whose result is next."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(call, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def map_ahead(call: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int) -> Iterator[Result]:
    """`map_in_order` on threads of its own."""
    with ThreadPoolExecutor(threads) as pool:
        yield from map_in_order(pool, call, items, ahead)


def two_at_a_time(call: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` for a model. The first call runs alone, since it traces and optimises the graph that the others use."""
    remaining = iter(items)
    yield from map(call, islice(remaining, 1))
    yield from map_ahead(call, remaining, threads=CALLS_AT_ONCE, ahead=CALLS_AT_ONCE)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], remote: bool = False) -> Iterator[Result]:
    """`map` on all usable cores, in order, holding only a few results at a time.

    `remote` work mostly waits for a bucket, and gets more threads than there are cores.
    """
    keep_freed_memory()
    cores = usable_cores()
    threads = max(cores, REQUESTS_AT_ONCE) if remote else cores
    yield from map_ahead(work, items, threads, ahead=PENDING_PER_CORE * cores)


def in_parallel(work: Callable[[Item], object], items: Iterable[Item]) -> None:
    """For transfers, of which a long one must not hold up the rest. A failure cancels those that have not started."""
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
