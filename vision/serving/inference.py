"""Run a SavedModel on image files, as a server's client would."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from shardline.core import storage
from shardline.core.data.dataset import Example
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import in_threads
from shardline.core.progress import Progress
from shardline.vision.images import read_for_tensorflow
from shardline.vision.runtime import tf
from shardline.vision.tasks.prediction import Prediction

BATCH_SIZE = 8

# Takes encoded images, as `images.for_tensorflow` returns them, and gives a prediction for each.
Predictor = Callable[[list[bytes]], list[Prediction]]

Item = TypeVar("Item")


def by_image(outputs: Mapping[str, tf.Tensor | np.ndarray]) -> list[Prediction]:
    """Split a batch of the serving signature's outputs into one prediction for each image."""
    columns = [np.array(values) for values in outputs.values()]
    rows = zip(*columns, strict=True)
    return [Prediction.from_signature(dict(zip(outputs, row, strict=True))) for row in rows]


def load_predictor(model: str) -> Predictor:
    """`model` is a SavedModel's folder, on this machine or in a bucket."""
    try:
        loaded = tf.saved_model.load(storage.local_copy(model))
    except (OSError, ValueError, IndexError, tf.errors.OpError) as error:
        raise bad_input(model, "the SavedModel is damaged or incomplete", "Copy the whole folder again.") from error

    def predict(images: list[bytes]) -> list[Prediction]:
        # Going through `loaded` keeps it alive: a signature alone does not hold on to the variables.
        return by_image(loaded.signatures["serving_default"](image_bytes=tf.constant(images)))

    return predict


def in_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Lists of the size that a predictor is given. The last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_SIZE)):
        yield batch


def predict_examples(predictor: Predictor, examples: Sequence[Example], progress: Progress) -> list[Prediction]:
    """Predict on the examples' original files, turned upright where they carry an EXIF rotation."""
    images = in_threads(lambda example: read_for_tensorflow(example.source), examples)
    predictions = []
    for batch in in_batches(images):
        predictions += predictor(batch)
        progress.advance(len(batch))
    return predictions
