"""Run a SavedModel. That needs TensorFlow, but neither Keras nor Model Garden."""

import io
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.plain_tensorflow import import_tensorflow
from shardline.inference.batches import gpu_batch_size, padded_for_gpu
from shardline.inference.runtimes.runtime import Runtime
from shardline.models.card import BYTES_SIGNATURE, PIXELS_SIGNATURE, WITH_NOVELTY, read_card
from shardline.models.recorded import way_forward


class BackboneAndHead:
    """The two functions that a model's signatures call, one after the other. They are no public interface."""

    def __init__(self, functions: Mapping[str, Any]) -> None:
        self._backbone = functions["backbone"]
        self.head = functions["head"]  # from a batch of features to the signature's outputs
        self.backbone_digest: str = functions["backbone_digest"]().numpy().decode()  # equal where models share it

    @property
    def bytes_per_image(self) -> int:
        """Of the features."""
        outputs = self._backbone.get_concrete_function().structured_outputs
        return sum(math.prod(values.shape[1:]) * values.dtype.size for values in outputs.values())

    def features(self, images: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {name: values.numpy() for name, values in self._backbone(np.array(_as_files(images), object)).items()}


class SavedModelRuntime(Runtime):
    def __init__(self, folder: str, for_batches: bool = True) -> None:
        """`folder` holds the SavedModel, on this machine or in a bucket."""
        local_folder = storage.local_copy(folder)
        super().__init__(folder, read_card(local_folder))
        self._tf = import_tensorflow(for_batches)
        logging.getLogger("absl").addFilter(_is_not_about_gradients)
        try:
            self._loaded = self._tf.saved_model.load(local_folder)  # a signature alone does not keep the variables
        except (MemoryError, self._tf.errors.ResourceExhaustedError) as error:
            raise ShardlineError(f"{folder}: there is not enough memory to load the model.") from error
        except Exception as error:  # a damaged graph fails in any way
            raise bad_input(folder, "the SavedModel is damaged or incomplete", way_forward(folder)) from error
        self._signatures_in_use: set[str] = set()
        self.on_gpu = bool(self._tf.config.get_visible_devices("GPU"))
        self._batches_on_gpu = self.on_gpu and not self.card.spec.tiling  # the graph makes the batches of tiles itself
        if self._batches_on_gpu:
            self.batch_size = gpu_batch_size(self.card.spec.image_size)

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        return self._run(padded_for_gpu(images) if self._batches_on_gpu else images)[: len(images)]

    def _run(self, images: Sequence[np.ndarray]) -> list[Instances]:
        name = self._signature_for(images)
        self._signatures_in_use.add(name)
        signature = self._loaded.signatures.get(WITH_NOVELTY[name]) or self._loaded.signatures[name]
        if name == PIXELS_SIGNATURE:
            return self.task.read_outputs(signature(image=self._tf.constant(np.stack(images))))
        return self.task.read_outputs(signature(image_bytes=self._tf.constant(_as_files(images))))

    def backbone_and_head(self) -> BackboneAndHead | None:
        """Only a model that was trained on a frozen backbone has them."""
        return BackboneAndHead(self._loaded.parts) if hasattr(self._loaded, "parts") else None

    def _signature_for(self, images: Sequence[np.ndarray]) -> str:
        """Pixels are a little faster, but several sizes make no tensor, and an older model takes only files."""
        have_one_size = len({image.shape for image in images}) == 1
        if not have_one_size or PIXELS_SIGNATURE not in self._loaded.signatures:
            return BYTES_SIGNATURE
        if self._signatures_in_use == {BYTES_SIGNATURE}:  # a signature's first call optimises the whole graph again
            return BYTES_SIGNATURE
        return PIXELS_SIGNATURE


def _is_not_about_gradients(record: logging.LogRecord) -> bool:
    """Loading a network with swish warns that it could not be trained."""
    return "unsaved custom gradients" not in record.getMessage()


def _as_files(images: Sequence[np.ndarray]) -> list[bytes]:
    """They hold the very same pixels."""
    return [_as_bmp(image) for image in images]


def _as_bmp(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "BMP")
    return file.getvalue()
