"""Decode images ahead of a model, and hand them over in batches, in flat memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np

from shardline.core.parallel.resources import usable_cores

BATCH_SIZE = 8
BATCH_PIXELS = 32_000_000  # a batch of large images ends once it has this many

Item = TypeVar("Item")


def decoded_batches(
    decode: Callable[[Item], np.ndarray], items: Iterable[Item], shared_by: int = 1
) -> Iterator[list[np.ndarray]]:
    """The items' pixels, in order. Where `shared_by` batches run at once, they share the room of one."""
    batch: list[np.ndarray] = []
    for image in _decoded_ahead(decode, iter(items)):
        batch.append(image)
        if len(batch) * shared_by >= BATCH_SIZE or sum(map(_pixel_count, batch)) * shared_by >= BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


def _decoded_ahead(decode: Callable[[Item], np.ndarray], items: Iterator[Item]) -> Iterator[np.ndarray]:
    """Threads keep a batch ahead. The latest image's size tells how many images that is."""
    with ThreadPoolExecutor(min(usable_cores(), BATCH_SIZE)) as pool:
        pending = deque(pool.submit(decode, item) for item in islice(items, 1))
        while pending:
            image = pending.popleft().result()
            ahead = min(BATCH_SIZE, BATCH_PIXELS // _pixel_count(image) + 1)
            missing = max(0, ahead - len(pending))
            pending.extend(pool.submit(decode, item) for item in islice(items, missing))
            yield image


def _pixel_count(image: np.ndarray) -> int:
    return int(image.shape[0] * image.shape[1])
