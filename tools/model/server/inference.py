"""From a request's images to their predictions, within the limit on decoded pixels."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import numpy as np
from starlette.exceptions import HTTPException

from shardline.core.data.instances import Instances
from shardline.core.images import Size, UnreadableImage, decode_pixels, open_image
from shardline.core.parallel.resources import usable_cores
from shardline.tools.model.server.batching import Batcher
from shardline.tools.model.server.capture import Capture
from shardline.tools.model.server.limits import HELD_IMAGES, STUCK_SECONDS, Limits
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.served import ServedModel

Result = TypeVar("Result")


class Inference:
    def __init__(self, limits: Limits, metrics: Metrics, capture: Capture | None) -> None:
        self._limits = limits
        self._capture = capture
        self._batcher = Batcher(metrics.batch_size.observe)
        self._decoders = ThreadPoolExecutor(usable_cores(), "decode")
        self._free_pixels = HELD_IMAGES * limits.pixels
        self._queue = asyncio.Lock()  # first come, first served, or small images would keep a large one out
        self._freed = asyncio.Event()

    async def predict(self, model: ServedModel, images: Sequence[bytes | np.ndarray]) -> list[tuple[Size, Instances]]:
        """The upright size and the prediction of each file or RGB array. No file is decoded before all are checked."""
        pixels = await asyncio.to_thread(self._count_pixels, model, images)
        async with self._holding(pixels):
            decoded = await asyncio.get_running_loop().run_in_executor(self._decoders, _decode_all, model, images)
            predictions = await asyncio.gather(*(self._batcher.submit(model, image) for image in decoded))
        for image, prediction in zip(images, predictions, strict=True):
            is_worth_labelling = model.tally.add(prediction)
            if is_worth_labelling and self._capture:
                self._capture.offer(image)
        return [(image.shape[:2], found) for image, found in zip(decoded, predictions, strict=True)]

    async def require_health(self, model: ServedModel) -> None:
        """A failed run may have been the image's fault, so the model then gets an image that it has managed before."""
        since = self._batcher.running_since
        if since is not None and time.monotonic() - since > STUCK_SECONDS:
            raise HTTPException(503, f"The model has not answered for {STUCK_SECONDS} s. Restart the server.")
        if model.last_run_failed:
            try:
                await self._batcher.submit(model, model.grey_image)
            except Exception:
                raise HTTPException(503, "The model fails even on a plain image. The log has the cause.") from None

    def _count_pixels(self, model: ServedModel, images: Sequence[bytes | np.ndarray]) -> int:
        pixels = sum(_for_each(images, partial(_pixel_count, model)))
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


def _pixel_count(model: ServedModel, image: bytes | np.ndarray) -> int:
    """A strip of tiles counts with its padding, which costs the model as much as any other pixel."""
    height, width = open_image(image).size[::-1] if isinstance(image, bytes) else image.shape[:2]
    model.runtime.check_size(height, width)
    shorter, longer = sorted((height, width))
    tiling = model.spec.tiling
    if tiling and longer > tiling.side:
        shorter = max(shorter, tiling.side)
    return int(shorter * longer)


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
            raise HTTPException(400, f"{which} is refused: {error}. Send a whole image within the limits.") from None
    return results
