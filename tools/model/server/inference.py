"""From a request's images to their predictions, within the limit on decoded pixels."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

import numpy as np
from starlette.exceptions import HTTPException

from shardline.core.parallel.resources import usable_cores
from shardline.tools.model.server.batching import Batcher
from shardline.tools.model.server.limits import HELD_IMAGES, Limits
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.served import ServedModel
from shardline.vision.images import Size, UnreadableImage, decode_pixels, open_image
from shardline.vision.serving.batches import BATCH_SIZE
from shardline.vision.tasks.prediction import Prediction

Result = TypeVar("Result")


class Predicted(NamedTuple):
    size: Size  # of the upright image
    prediction: Prediction


class Inference:
    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._limits = limits
        self._batcher: Batcher[np.ndarray, Prediction] = Batcher(BATCH_SIZE, metrics.batch_size.observe)
        self._decoders = ThreadPoolExecutor(usable_cores(), "decode")
        self._free_pixels = HELD_IMAGES * limits.pixels
        self._queue = asyncio.Lock()  # first come, first served, or small images would keep a large one out
        self._freed = asyncio.Event()

    async def predict(self, model: ServedModel, images: Sequence[bytes | np.ndarray]) -> list[Predicted]:
        """`images` are files or RGB pixels. Their headers are checked before anything is decoded."""
        pixels = await asyncio.to_thread(self._count_pixels, images)
        async with self._holding(pixels):
            decoded = await asyncio.get_running_loop().run_in_executor(self._decoders, _decode_all, model, images)
            predictions = await asyncio.gather(*(self._batcher.submit(model.predict, image) for image in decoded))
        sizes = [(image.shape[0], image.shape[1]) for image in decoded]
        return list(map(Predicted, sizes, predictions))

    def _count_pixels(self, images: Sequence[bytes | np.ndarray]) -> int:
        pixels = sum(_for_each(images, _pixel_count))
        if pixels > self._limits.pixels:
            cause = f"The request has {pixels:,} pixels, and the limit is {self._limits.pixels:,}"
            raise HTTPException(413, f"{cause}. Send fewer, or start the server with a higher --max-megapixels.")
        return pixels

    @asynccontextmanager
    async def _holding(self, pixels: int) -> AsyncIterator[None]:
        async with self._queue:
            while pixels > self._free_pixels:
                self._freed.clear()
                await self._freed.wait()
            self._free_pixels -= pixels
        try:
            yield
        finally:
            self._free_pixels += pixels
            self._freed.set()


def _pixel_count(image: bytes | np.ndarray) -> int:
    first_side, second_side = open_image(image).size if isinstance(image, bytes) else image.shape[:2]
    return int(first_side * second_side)


def _decode_all(model: ServedModel, images: Sequence[bytes | np.ndarray]) -> list[np.ndarray]:
    def decode(image: bytes | np.ndarray) -> np.ndarray:
        return decode_pixels(image, model.spec.white_level) if isinstance(image, bytes) else image

    return _for_each(images, decode)


def _for_each(images: Sequence[bytes | np.ndarray], read: Callable[[bytes | np.ndarray], Result]) -> list[Result]:
    """Refuses the request at its first unreadable image."""
    results = []
    for number, image in enumerate(images, 1):
        try:
            results.append(read(image))
        except UnreadableImage as error:
            which = f"Image {number} of {len(images)}" if len(images) > 1 else "The image"
            raise HTTPException(400, f"{which} cannot be read: {error}. Send a whole image file.") from None
    return results
