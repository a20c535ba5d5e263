"""Run an exported .tflite file in LiteRT. The file holds only the network, so images are fitted and cut here."""

from collections.abc import Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.errors import bad_input
from shardline.core.images import GREY, Size
from shardline.core.parallel.resources import usable_cores
from shardline.core.process import silenced
from shardline.inference.runtimes.metadata import damaged
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.runtimes.tile_merging import merge_tiles
from shardline.models.card import ModelCard
from shardline.models.sizing import resize_for

MOST_THREADS = 8


def card_beside(location: str) -> str:
    return f"{location}.json"


def network_input(image: np.ndarray, extent: Size, size: Size) -> np.ndarray:
    """A uint8 batch of one image, resized to `extent` in the top left corner of a grey canvas of `size`."""
    height, width = extent
    canvas = np.full([1, *size, 3], GREY, np.uint8)
    resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
    canvas[0, :height, :width] = np.asarray(resized)
    return canvas


class LiteRuntime(Runtime):
    def __init__(self, location: str) -> None:
        card_file = card_beside(location)
        if not storage.is_file(card_file):
            raise bad_input(card_file, "the model's labels are missing", "Keep the .json file beside the model.")
        super().__init__(location, ModelCard.read(card_file))
        self._size = self.card.spec.image_size
        content = storage.read_bytes(location)
        try:
            with silenced():  # the first call prints which delegate it uses
                interpreter = Interpreter(model_content=content, num_threads=min(usable_cores(), MOST_THREADS))
                self._run = interpreter.get_signature_runner()
                self._run(image=np.zeros([1, *self._size, 3], np.uint8))
        except (ValueError, RuntimeError) as error:
            raise damaged(location) from error

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        predict_one = self._predict_in_tiles if self.card.spec.tiling else self._predict_whole
        return [predict_one(image) for image in images]

    def _predict_whole(self, image: np.ndarray) -> Instances:
        height, width, _ = image.shape
        return self._predict_at(image, resize_for(self.card.spec.task, self._size).of(height, width))

    def _predict_in_tiles(self, image: np.ndarray) -> Instances:
        tiling = self.card.spec.tiling
        most = self.card.spec.max_merged_detections
        assert tiling and most
        height, width, _ = image.shape
        found = {}
        for window in tiling.windows(height, width):
            tile = image[window.top : window.top + window.height, window.left : window.left + window.width]
            found[window] = self._predict_at(tile, tiling.extent(window, self._size))
        return merge_tiles(found, (height, width), tiling, most)

    def _predict_at(self, image: np.ndarray, extent: Size) -> Instances:
        outputs = self._run(image=network_input(image, extent, self._size))
        if self.task.has_boxes:  # the file's are relative to the whole canvas, of which the image covers only `extent`
            scale = np.tile(np.divide(self._size, extent), 2)
            outputs["detection_boxes"] = (outputs["detection_boxes"] * scale).clip(0, 1)
        return self.task.read_outputs(outputs)[0]
