"""Run an exported .xml file, with the .bin file beside it, in OpenVINO."""

import os
from collections.abc import Sequence

import numpy as np

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.resources import usable_cores
from shardline.vision.serving.runtimes.extras import import_openvino
from shardline.vision.serving.runtimes.metadata import CARD_KEY, card_from, damaged
from shardline.vision.serving.runtimes.runtime import Runtime, by_image
from shardline.vision.tasks.prediction import Prediction

ONE_IMAGE = [1, -1, -1, 3]  # the network's shapes are then fixed, and its kernels are made for them


def weights_beside(location: str) -> str:
    return os.path.splitext(location)[0] + ".bin"


class OpenVinoRuntime(Runtime):
    def __init__(self, location: str) -> None:
        core = import_openvino().Core()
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
        settings = {
            "INFERENCE_NUM_THREADS": usable_cores(),
            "INFERENCE_PRECISION_HINT": "f32",  # where it can, it would use 16 bits, which are too few to place a box
            "ENABLE_CPU_PINNING": False,  # other threads decode images on the same cores
        }
        self._request = core.compile_model(model, "CPU", settings).create_infer_request()

    def predict(self, images: Sequence[np.ndarray]) -> list[Prediction]:
        predictions = []
        for image in images:
            outputs = self._request.infer(image[np.newaxis])
            predictions += by_image(dict(zip(self._names, outputs.to_tuple(), strict=True)))
        return predictions


def open_file(location: str) -> Runtime:
    return OpenVinoRuntime(location)
