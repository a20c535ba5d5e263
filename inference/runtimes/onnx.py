"""Run an exported .onnx file in ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.parallel.resources import usable_cores
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.inference.runtimes.metadata import CARD_KEY, card_from, damaged
from shardline.inference.runtimes.runtime import Runtime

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
        onnxruntime = import_onnxruntime()
        file = storage.local_copy(location)
        try:
            self._session = onnxruntime.InferenceSession(file, session_options(), providers=PROVIDERS)
        except Exception as error:  # its error types have no other base in common
            raise damaged(location) from error
        self._names = [output.name for output in self._session.get_outputs()]
        metadata = self._session.get_modelmeta().custom_metadata_map
        super().__init__(location, card_from(metadata.get(CARD_KEY), location))

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        predictions = []
        for image in images:  # one at a time, their activations stay in the processor's cache
            outputs = self._session.run(self._names, {"image": image[np.newaxis]})
            predictions += self.task.read_outputs(dict(zip(self._names, outputs, strict=True)))
        return predictions
