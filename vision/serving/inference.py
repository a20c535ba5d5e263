"""Run a SavedModel on picture files, as a server's client would."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from shardline.core import storage
from shardline.core.data.dataset import Example
from shardline.core.data.sources import read_source
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import in_threads
from shardline.core.progress import Progress
from shardline.vision.images import for_tensorflow
from shardline.vision.runtime import tf
from shardline.vision.tasks.scores import Prediction

BATCH = 8

Predictor = Callable[[list[bytes]], list[Prediction]]


def by_image(outputs: dict[str, tf.Tensor]) -> list[Prediction]:
    columns = [value.numpy() for value in outputs.values()]
    return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]


def load_predictor(model: str) -> Predictor:
    try:
        loaded = tf.saved_model.load(storage.local_copy(model))
    except (OSError, ValueError, IndexError, tf.errors.OpError) as error:
        raise bad_input(model, "the SavedModel is damaged or incomplete", "Copy the whole folder again.") from error
    return lambda pictures: by_image(loaded.signatures["serving_default"](image_bytes=tf.constant(pictures)))


def predict_all(predictor: Predictor, pictures: Iterable[bytes], progress: Progress) -> Iterator[Prediction]:
    pictures = iter(pictures)
    while batch := list(islice(pictures, BATCH)):
        yield from predictor(batch)
        progress.advance(len(batch))


def predict_examples(predictor: Predictor, examples: Sequence[Example], progress: Progress) -> list[Prediction]:
    """On the original files, turned upright where they carry an EXIF rotation."""
    pictures = in_threads(lambda example: for_tensorflow(read_source(example.source)), examples)
    return list(predict_all(predictor, pictures, progress))
