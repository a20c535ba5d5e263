"""Calls in worker processes, for long work on many cores, where threads would queue for the interpreter's lock.

Only for an entry point's process: a worker imports the main module, and so would run a user's script again.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from itertools import islice

from shardline.core.errors import ShardlineError
from shardline.core.parallel.overlap import Item, Result, map_in_order
from shardline.core.parallel.resources import keep_freed_memory, usable_cores, usable_memory

IMAGES_PER_PROCESS = 250  # fewer would not repay its start
LEAST_PROCESSES = 8  # threads keep fewer cores busy just as well
MEMORY_PER_PROCESS = 400_000_000  # bytes, with room for a large photo
ITEMS_PER_CALL = 8
PENDING_PER_PROCESS = 3  # calls


def processes_for(images: int) -> int:
    """How many should decode so many images. 0 where threads are as fast."""
    count = min(usable_cores(), images // IMAGES_PER_PROCESS)
    if count >= LEAST_PROCESSES:
        count = min(count, usable_memory() // MEMORY_PER_PROCESS)
    return count if count >= LEAST_PROCESSES else 0


def in_processes(work: Callable[[Item], Result], items: Iterable[Item], count: int) -> Generator[Result, None, None]:
    """`map` in order, holding only a few results at a time. Closing it ends the processes."""
    remaining = iter(items)
    chunks = iter(lambda: list(islice(remaining, ITEMS_PER_CALL)), [])
    # A fork would copy the locks that other threads hold.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _set_up_worker)
    try:
        for results in map_in_order(pool, partial(_work_on_each, work), chunks, PENDING_PER_PROCESS * count):
            yield from results
    except BrokenProcessPool as error:
        raise ShardlineError("A process that decodes images was killed. Run again with more free memory.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _work_on_each(work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return [work(item) for item in items]


def _set_up_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the work
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or each worker's NumPy would start a thread for every core
    keep_freed_memory()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """The workers of a killed parent would otherwise wait for ever."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
