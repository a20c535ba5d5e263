"""Find image files, and run a model on them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import in_threads
from shardline.core.progress import Progress
from shardline.vision.images import IMAGE_SUFFIXES, Size, UnreadableImage, decode_upright, for_tensorflow
from shardline.vision.models.card import ModelCard
from shardline.vision.tasks import TASKS
from shardline.vision.tasks.prediction import Answer


@dataclass
class ImageFile:
    """An image to predict on. `predict_images` fills in either its size and answers, or its fault."""

    path: str  # begins with what the user typed
    name: str  # what its outputs are called: its path below the folder that was given
    size: Size = (0, 0)
    answers: list[Answer] = field(default_factory=list)
    fault: str = ""  # why it cannot be read


def find_images(locations: list[str], exclude: list[str]) -> list[ImageFile]:
    """The given files, and the images anywhere below the given folders, except in the folders to `exclude`."""
    fix = "Give image files or their folder."
    images = []
    for typed in locations:
        location = storage.absolute(typed)
        if storage.is_folder(location):
            names = [file.name for file in storage.list_files(location, exclude) if _is_visible_image(file.name)]
            if not names:
                raise bad_input(typed, "there are no images in this folder", fix)
            images += [ImageFile(storage.join(typed, name), name) for name in names]
        elif storage.is_file(location):
            images.append(ImageFile(typed, os.path.basename(location)))
        else:
            raise bad_input(typed, "there is no such file or folder", fix)
    return images


def _is_visible_image(name: str) -> bool:
    hidden = any(part.startswith(".") for part in name.split("/"))
    return name.lower().endswith(IMAGE_SUFFIXES) and not hidden


def predict_images(
    model: str, card: ModelCard, images: list[ImageFile], min_score: float | None, progress: Progress
) -> Iterator[tuple[ImageFile, bytes]]:
    """Fill in each image's answers or its fault. Yields the readable ones, each with its upright bytes."""
    from shardline.vision.serving.inference import in_batches, load_predictor

    predictor = load_predictor(model)
    task = TASKS[card.spec.task]
    labels = card.spec.labels
    thresholds = card.thresholds if min_score is None else dict.fromkeys(labels, min_score)
    progress.start("predicting", len(images))
    readable = ((image, encoded) for image, encoded in in_threads(_read, images) if encoded)
    for batch in in_batches(readable):
        predictions = predictor([encoded for _, encoded in batch])
        for (image, encoded), prediction in zip(batch, predictions, strict=True):
            image.answers = task.answers(prediction, labels, thresholds)
            yield image, encoded
        progress.advance(len(batch))


def _read(image: ImageFile) -> tuple[ImageFile, bytes]:
    """Fill in the image's size or its fault. The bytes are empty after a fault."""
    try:
        encoded = for_tensorflow(storage.read_bytes(storage.absolute(image.path)))
        decoded = decode_upright(encoded)  # in full, since one cut-off file would fail its whole batch
    except (UnreadableImage, OSError) as error:
        image.fault = str(error)
        return image, b""
    image.size = (decoded.height, decoded.width)
    return image, encoded
