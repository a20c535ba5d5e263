"""From images or frames to results. Python, the `predict` command and the server all come through here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.errors import bad_input
from shardline.core.images import Size
from shardline.inference.batches import BATCH_SIZE, decoded_batches
from shardline.inference.inputs import ImageInput, path_of, read_pixels
from shardline.inference.result import Result
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.frames import FrameSource

WithPixels = tuple[Result, np.ndarray]  # the upright pixels spare whoever draws a second decoding


def predict_images(
    runtime: Runtime,
    images: Sequence[tuple[str, ImageInput]],
    min_score: float | None,
    on_unreadable: Callable[[UnreadableInput], None] | None = None,
) -> Iterator[WithPixels]:
    """Each image comes after its name. One that cannot be read raises, unless there is an `on_unreadable` to tell."""
    errors: dict[int, UnreadableInput] = {}

    def read(index: int) -> np.ndarray:
        name, image = images[index]
        try:
            pixels = read_pixels(image, runtime.card.spec.white_level, name)
            runtime.require_size(name, *pixels.shape[:2])
            return pixels
        except UnreadableInput as error:
            if not on_unreadable:
                raise
            errors[index] = UnreadableInput(name, error.cause, error.fix)  # without the traceback, which holds the file
            return np.zeros((1, 1, 3), np.uint8)  # it keeps the image's place in its batch

    indices = iter(range(len(images)))
    for batch in decoded_batches(read, range(len(images))):
        readable = {}
        for index, pixels in zip(islice(indices, len(batch)), batch, strict=True):
            if on_unreadable and index in errors:
                on_unreadable(errors[index])
            else:
                readable[index] = pixels
        predictions = runtime.predict(list(readable.values())) if readable else []
        for (index, pixels), prediction in zip(readable.items(), predictions, strict=True):
            _, image = images[index]
            lasting = _lasting(image, pixels)
            yield result_of(runtime, prediction, min_score, pixels.shape[:2], path_of(image), lasting), pixels


def predict_frames(runtime: Runtime, video: FrameSource, min_score: float | None) -> Iterator[WithPixels]:
    """Nothing is kept from one batch to the next."""
    for frames in video.batches(BATCH_SIZE):
        for frame in frames:
            height, width, _ = frame.pixels.shape
            runtime.require_size(video.name, height, width, "Scale it down, or crop it.")
        predictions = runtime.predict([frame.pixels for frame in frames])
        for frame, prediction in zip(frames, predictions, strict=True):
            # This is a tracker's place: the frames come in order, and the thresholds have not yet dropped weak boxes.
            result = result_of(runtime, prediction, min_score, frame.pixels.shape[:2], video.name, frame.pixels)
            yield replace(result, frame=frame.index, seconds=frame.time), frame.pixels


def result_of(
    runtime: Runtime, prediction: Instances, min_score: float | None, size: Size, file: str | None, image: ImageInput
) -> Result:
    """What reaches the model's own thresholds, or `min_score` if that is given. The result keeps `image` to draw on."""
    spec = runtime.card.spec
    thresholds = runtime.card.thresholds if min_score is None else dict.fromkeys(spec.labels, min_score)
    answers = runtime.task.answers(prediction, thresholds)
    labels = [spec.labels[class_id] for class_id in answers.classes.tolist()]
    return Result(answers, labels, *size, file, image, spec.white_level)


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise bad_input("min_score", f"{min_score} is not a score", "Give a number from 0 to 1.")


def _lasting(image: ImageInput, pixels: np.ndarray) -> ImageInput:
    """The smallest form that outlives a change of folder or a closed file."""
    if path := path_of(image):
        return storage.absolute(path)
    return image if isinstance(image, bytes) else pixels
