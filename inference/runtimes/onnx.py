"""Run an exported .onnx file in ONNX Runtime."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.parallel.resources import usable_cores
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.inference.runtimes.metadata import CARD_KEY, card_from, damaged
from shardline.inference.runtimes.runtime import Runtime, streams_for

PROVIDERS = ["CPUExecutionProvider"]
ONLY_FATAL_MESSAGES = 4  # every error also becomes an exception


def session_options() -> Any:
    options = import_onnxruntime().SessionOptions()
    options.log_severity_level = ONLY_FATAL_MESSAGES
    options.intra_op_num_threads = usable_cores()  # it would count the host's cores, not the container's
    # Threads that spin while they wait would take the cores from those that decode the next images.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


class OnnxRuntime(Runtime):
    def __init__(self, location: str) -> None:
        import_onnxruntime()
        self._content = storage.read_bytes(location)  # the file may be replaced before a second session needs it
        try:
            session = self._open(streams=1)
        except Exception as error:  # its error types have no other base in common
            raise damaged(location) from error
        self._by_streams = {1: session}
        self._names = [output.name for output in session.get_outputs()]
        metadata = session.get_modelmeta().custom_metadata_map
        super().__init__(location, card_from(metadata.get(CARD_KEY), location))

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        """Each image runs alone, so that its activations stay in the processor's cache.

        A small network's ops are too short to share among cores, so in a full batch each core takes an image.
        """
        streams = streams_for(images)
        if streams not in self._by_streams:
            self._by_streams[streams] = self._open(streams)

        def predict_one(image: np.ndarray) -> Instances:
            outputs = self._by_streams[streams].run(self._names, {"image": image[np.newaxis]})
            return self.task.read_outputs(dict(zip(self._names, outputs, strict=True)))[0]

        with ThreadPoolExecutor(streams) as pool:
            return list(pool.map(predict_one, images))

    def _open(self, streams: int) -> Any:
        options = session_options()
        options.intra_op_num_threads -= streams - 1  # each stream's own thread works too
        return import_onnxruntime().InferenceSession(self._content, options, providers=PROVIDERS)
