"""Run a model on image files."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from shardline.core import storage
from shardline.core.images import UnreadableImage, decode_pixels
from shardline.core.progress import Progress
from shardline.inference.batches import decoded_batches
from shardline.inference.model import pick_answers
from shardline.inference.runtimes.runtime import Runtime
from shardline.tools.model.predict.inputs import ImageFile


def predict_images(
    runtime: Runtime, images: list[ImageFile], min_score: float | None, progress: Progress
) -> Iterator[tuple[ImageFile, np.ndarray]]:
    """Fill in each image's answers or its fault. Yields the readable ones, each with its upright pixels."""
    progress.start("predicting", len(images))
    remaining = iter(images)
    for batch in decoded_batches(partial(_decode, runtime=runtime), images):
        decoded = zip(islice(remaining, len(batch)), batch, strict=True)
        readable = [(image, pixels) for image, pixels in decoded if not image.fault]
        predictions = runtime.predict([pixels for _, pixels in readable]) if readable else []
        for (image, pixels), prediction in zip(readable, predictions, strict=True):
            image.size = (pixels.shape[0], pixels.shape[1])
            image.answers = pick_answers(runtime, prediction, min_score)
            yield image, pixels
        progress.advance(len(batch))


def _decode(image: ImageFile, runtime: Runtime) -> np.ndarray:
    """After a fault, a single pixel keeps the image's place in its batch."""
    try:
        pixels = decode_pixels(storage.read_bytes(storage.absolute(image.path)), runtime.card.spec.white_level)
        runtime.check_size(*pixels.shape[:2])
        return pixels
    except (UnreadableImage, OSError) as error:
        image.fault = str(error)
        return np.zeros((1, 1, 3), np.uint8)
