"""Run a SavedModel. That needs TensorFlow, but neither Keras nor Model Garden."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.vision.models.card import read_card
from shardline.vision.plain_tensorflow import import_tensorflow
from shardline.vision.serving.runtimes.runtime import Runtime, by_image
from shardline.vision.tasks.prediction import Prediction

BYTES_SIGNATURE = "serving_default"  # takes `image_bytes`: N encoded images
PIXELS_SIGNATURE = "serving_pixels"  # takes `image`: uint8 RGB of shape N×H×W×3


class SavedModelRuntime(Runtime):
    def __init__(self, folder: str) -> None:
        """`folder` holds the SavedModel, on this machine or in a bucket."""
        local_folder = storage.local_copy(folder)
        super().__init__(folder, read_card(local_folder))
        self._tf = import_tensorflow()
        try:
            self._loaded = self._tf.saved_model.load(local_folder)  # a signature alone does not keep the variables
        except (OSError, ValueError, IndexError, self._tf.errors.OpError) as error:
            fix = "Copy the whole folder again."
            raise bad_input(folder, "the SavedModel is damaged or incomplete", fix) from error

    def predict(self, images: Sequence[np.ndarray]) -> list[Prediction]:
        signatures = self._loaded.signatures
        have_one_size = len({image.shape for image in images}) == 1
        if have_one_size and PIXELS_SIGNATURE in signatures:
            return by_image(signatures[PIXELS_SIGNATURE](image=self._tf.constant(np.stack(images))))
        # Several sizes make no tensor, and an older model takes only files. A BMP file holds the very same pixels.
        files = [_as_bmp(image) for image in images]
        return by_image(signatures[BYTES_SIGNATURE](image_bytes=self._tf.constant(files)))


def _as_bmp(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "BMP")
    return file.getvalue()
