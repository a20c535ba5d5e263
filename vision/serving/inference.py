"""Run a SavedModel on image files, as a server's client would."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from shardline.core import storage
from shardline.core.data.dataset import Example
from shardline.core.data.sources import read_source
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import in_threads
from shardline.core.progress import Progress
from shardline.vision.images import decode_pixels, read_for_tensorflow
from shardline.vision.plain_tensorflow import import_tensorflow
from shardline.vision.serving.batches import BATCH_SIZE, decoded_batches
from shardline.vision.serving.runtimes.runtime import Runtime, by_image
from shardline.vision.tasks.prediction import Prediction

# Takes encoded images, as `images.for_tensorflow` returns them, and gives a prediction for each.
Predictor = Callable[[list[bytes]], list[Prediction]]

Item = TypeVar("Item")


def load_predictor(model: str) -> Predictor:
    """`model` is a SavedModel's folder, on this machine or in a bucket."""
    tf = import_tensorflow()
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


def predict_examples(
    predictor: Runtime | Predictor, examples: Sequence[Example], progress: Progress
) -> list[Prediction]:
    """Predict on the examples' original files, decoded as the model's training images were."""
    predictions = []
    if isinstance(predictor, Runtime):
        white_level = predictor.card.spec.white_level
        for pixels in decoded_batches(lambda item: decode_pixels(read_source(item.source), white_level), examples):
            predictions += predictor.predict(pixels)
            progress.advance(len(pixels))
        return predictions
    images = in_threads(lambda example: read_for_tensorflow(example.source), examples)
    for batch in in_batches(images):
        predictions += predictor(batch)
        progress.advance(len(batch))
    return predictions
