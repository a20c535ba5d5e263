"""Run the images of concurrent requests together."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from shardline.core.data.instances import Instances
from shardline.tools.model.server.served import ServedModel


class _Job(NamedTuple):
    model: ServedModel
    image: np.ndarray
    result: asyncio.Future[Instances]


class Batcher:
    """A batch is whatever arrived while the one before it ran, so a lone request never waits for company."""

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._on_batch = on_batch
        self._waiting: deque[_Job] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "model")  # one batch already uses every core
        self.running_since: float | None = None  # of the batch in progress

    async def submit(self, model: ServedModel, image: np.ndarray) -> Instances:
        """The image's prediction. Only images for the same model share a batch."""
        job = _Job(model, image, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.result

    async def _work(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft()]
            model = batch[0].model
            while self._waiting and len(batch) < model.runtime.batch_size and self._waiting[0].model is model:
                batch.append(self._waiting.popleft())
            self._on_batch(len(batch))
            await self._run(batch)
        self.running_since = None

    async def _run(self, batch: list[_Job]) -> None:
        self.running_since = time.monotonic()
        images = [job.image for job in batch]
        try:
            results = await asyncio.get_running_loop().run_in_executor(self._thread, batch[0].model.predict, images)
        except Exception as error:
            if len(batch) > 1:  # so that one client's image fails no other's request
                for job in batch:
                    await self._run([job])
            elif not batch[0].result.cancelled():
                batch[0].result.set_exception(error)
            return
        for job, result in zip(batch, results, strict=True):
            if not job.result.cancelled():
                job.result.set_result(result)
