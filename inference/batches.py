"""Decode images ahead of a model, and hand them over in batches, in flat memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np

from shardline.core.images import Size
from shardline.core.parallel.resources import usable_cores

BATCH_SIZE = 8
GPU_BATCH_SIZES = (32, 16)
GPU_INPUT_PIXELS = 4_200_000  # in a batch larger than BATCH_SIZE, so that the model leaves room on a small card
BATCH_PIXELS = 32_000_000  # a batch of large images ends once it has this many

Item = TypeVar("Item")


def gpu_batch_size(input_size: Size) -> int:
    fitting = (size for size in GPU_BATCH_SIZES if size * math.prod(input_size) <= GPU_INPUT_PIXELS)
    return next(fitting, BATCH_SIZE)


def padded_for_gpu(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """To a power of two, since cuDNN tunes every convolution anew for each batch size. The smallest image fills it."""
    missing = 2 ** math.ceil(math.log2(len(images))) - len(images)
    return [*images, *missing * [min(images, key=_pixel_count)]]


def decoded_batches(
    decode: Callable[[Item], np.ndarray], items: Iterable[Item], size: int = BATCH_SIZE
) -> Iterator[list[np.ndarray]]:
    """The items' pixels, in order."""
    batch: list[np.ndarray] = []
    for image in _decoded_ahead(decode, iter(items), size):
        batch.append(image)
        if len(batch) >= size or sum(map(_pixel_count, batch)) >= BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


def _decoded_ahead(decode: Callable[[Item], np.ndarray], items: Iterator[Item], size: int) -> Iterator[np.ndarray]:
    """Threads keep a batch ahead. The latest image's size tells how many images that is."""
    with ThreadPoolExecutor(min(usable_cores(), size)) as pool:
        pending = deque(pool.submit(decode, item) for item in islice(items, 1))
        while pending:
            image = pending.popleft().result()
            ahead = min(size, BATCH_PIXELS // _pixel_count(image) + 1)
            missing = max(0, ahead - len(pending))
            pending.extend(pool.submit(decode, item) for item in islice(items, missing))
            yield image


def _pixel_count(image: np.ndarray) -> int:
    return int(image.shape[0] * image.shape[1])
