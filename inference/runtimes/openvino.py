"""Run an exported .xml file, with the .bin file beside it, in OpenVINO."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.errors import bad_input
from shardline.core.parallel.resources import usable_cores
from shardline.inference.runtimes.extras import import_openvino
from shardline.inference.runtimes.metadata import CARD_KEY, card_from, damaged
from shardline.inference.runtimes.runtime import Runtime, streams_for

ONE_IMAGE = [1, -1, -1, 3]  # the network's shapes are then fixed, and its kernels are made for them

_core_lock = threading.Lock()


def shared_core() -> Any:
    """The one `Core` of this process, which is never freed.

    Each `Core` gives its thread a new stack for signals, and puts the old one back when it is freed. If the older of
    two is freed first, the thread ends up with a stack that is gone, and Ctrl-C or SIGTERM crashes the process.
    """
    openvino = import_openvino()
    with _core_lock:
        return _core_of(openvino)


@cache
def _core_of(openvino: Any) -> Any:
    return openvino.Core()


def weights_beside(location: str) -> str:
    return os.path.splitext(location)[0] + ".bin"


def run_queued(
    queue: Any, inputs: Sequence[np.ndarray], copy: Callable[[np.ndarray], np.ndarray]
) -> list[list[np.ndarray]]:
    """Each input's outputs, in order. They go through `copy`, since the queue uses their memory again."""
    results = {}

    def keep(request: Any, number: int) -> None:
        results[number] = [copy(output.data) for output in request.output_tensors]

    queue.set_callback(keep)
    for number, values in enumerate(inputs):
        queue.start_async([values], number)
    queue.wait_all()
    return [results[number] for number in range(len(inputs))]


class OpenVinoRuntime(Runtime):
    def __init__(self, location: str) -> None:
        core = shared_core()
        weights = weights_beside(location)
        if not storage.is_file(weights):
            raise bad_input(weights, "the model's weights are missing", "Keep the .bin file beside the .xml file.")
        try:
            model = core.read_model(storage.local_copy(location), storage.local_copy(weights))
        except RuntimeError as error:
            raise damaged(location) from error
        stored = model.get_rt_info(CARD_KEY).astype(str) if model.has_rt_info(CARD_KEY) else None
        super().__init__(location, card_from(stored, location))

        self._names = [port.any_name for port in model.outputs]  # compiling gives a port further names
        model.reshape(ONE_IMAGE)
        self._model = model
        self._by_streams = {1: self._compile(streams=1)}

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        streams = streams_for(images)
        if streams not in self._by_streams:
            self._by_streams[streams] = self._compile(streams)
        try:
            return self._run(self._by_streams[streams], images)
        except Exception:
            self._by_streams.clear()  # once it has run out of memory, a compiled model may fail on every image
            raise

    def _run(self, compiled: Any, images: Sequence[np.ndarray]) -> list[Instances]:
        """Each stream takes an image of its own. In an `AsyncInferQueue`, a failed request would stay busy for good."""
        requests = [compiled.create_infer_request() for _ in images]
        for request, image in zip(requests, images, strict=True):
            request.start_async([image[np.newaxis]])
        for request in requests:
            request.wait()
        by_request = ([output.data for output in request.output_tensors] for request in requests)
        return [self.task.read_outputs(dict(zip(self._names, outputs, strict=True)))[0] for outputs in by_request]

    def _compile(self, streams: int) -> Any:
        settings = {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": usable_cores(),
            "INFERENCE_PRECISION_HINT": "f32",  # where it can, it would use 16 bits, which are too few to place a box
            "ENABLE_CPU_PINNING": False,  # other threads decode images on the same cores
        }
        return shared_core().compile_model(self._model, "CPU", settings)
