"""From images or frames to results. Python, the `predict` command and the server all come through here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import islice

import numpy as np

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.errors import bad_input
from shardline.core.images import Size
from shardline.core.libraries import require
from shardline.inference.batches import decoded_batches
from shardline.inference.counting import Line
from shardline.inference.inputs import ImageInput, path_of, read_pixels
from shardline.inference.result import Result
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.frames import Frame, FrameSource

WithPixels = tuple[Result, np.ndarray]  # the upright pixels spare whoever draws a second decoding


def predict_images(
    runtime: Runtime,
    images: Sequence[tuple[str, ImageInput]],
    min_score: float | None,
    on_unreadable: Callable[[UnreadableInput], None] | None = None,
) -> Iterator[WithPixels]:
    """Each image comes after its name. One that cannot be read raises, unless there is an `on_unreadable` to tell."""
    for index, pixels, prediction in whole_predictions(runtime, images, on_unreadable):
        _, image = images[index]
        lasting = _lasting(image, pixels)
        yield result_of(runtime, prediction, min_score, pixels.shape[:2], path_of(image), lasting), pixels


def whole_predictions(
    runtime: Runtime,
    images: Sequence[tuple[str, ImageInput]],
    on_unreadable: Callable[[UnreadableInput], None] | None = None,
) -> Iterator[tuple[int, np.ndarray, Instances]]:
    """Each readable image's position and pixels, and its prediction before any threshold."""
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
    for batch in decoded_batches(read, range(len(images)), size=runtime.batch_size):
        readable = {}
        for index, pixels in zip(islice(indices, len(batch)), batch, strict=True):
            if on_unreadable and index in errors:
                on_unreadable(errors[index])
            else:
                readable[index] = pixels
        predictions = runtime.predict(list(readable.values())) if readable else []
        yield from zip(readable, readable.values(), predictions, strict=True)


def predict_frames(
    runtime: Runtime, video: FrameSource, min_score: float | None, track: bool = False, line: Line | None = None
) -> Iterator[Result]:
    """Each result keeps its frame's pixels. Tracking needs a `check_tracking` first."""

    def frame_result(frame: Frame, prediction: Instances, min_score: float | None) -> Result:
        result = result_of(runtime, prediction, min_score, frame.pixels.shape[:2], video.name, frame.pixels)
        return replace(result, frame=frame.index, seconds=frame.time)

    predicted = whole_frame_predictions(runtime, video, line)
    if not track:
        yield from (frame_result(frame, prediction, min_score) for frame, prediction in predicted)
        return
    from shardline.inference.tracking import Tracker

    tracker = Tracker(runtime.card.spec.labels, _thresholds(runtime, min_score), float(video.rate), line)
    for frame, answers, counts in tracker.follow(predicted, video.is_live):
        yield replace(frame_result(frame, answers, 0), _counts=counts)


def whole_frame_predictions(
    runtime: Runtime, video: FrameSource, line: Line | None = None
) -> Iterator[tuple[Frame, Instances]]:
    for frames in video.batches(runtime.batch_size):
        for frame in frames:
            height, width, _ = frame.pixels.shape
            runtime.require_size(video.name, height, width, "Scale it down, or crop it.")
            if line and not line.enters(height, width):
                cause = f"the line lies outside its frames of {width}×{height} pixels"
                raise UnreadableInput(video.name, cause, "Correct --line.")
        yield from zip(frames, runtime.predict([frame.pixels for frame in frames]), strict=True)


def result_of(
    runtime: Runtime, prediction: Instances, min_score: float | None, size: Size, file: str | None, image: ImageInput
) -> Result:
    """What reaches the model's own thresholds, or `min_score` if that is given. The result keeps `image` to draw on."""
    spec = runtime.card.spec
    answers = runtime.task.answers(prediction, _thresholds(runtime, min_score))
    if answers.appearance:  # a job keeps all its results, and the embedding would be most of each
        answers = replace(answers, appearance=answers.appearance._replace(embedding=None))
    labels = [spec.labels[class_id] for class_id in answers.classes.tolist()]
    return Result(answers, labels, *size, file, image, spec.white_level, runtime.card.is_unfamiliar(prediction))


def _thresholds(runtime: Runtime, min_score: float | None) -> dict[int, float]:
    return runtime.card.thresholds if min_score is None else dict.fromkeys(runtime.card.spec.labels, min_score)


def require_boxes(runtime: Runtime, flag: str) -> None:
    if not runtime.task.has_boxes:
        raise bad_input(flag, "a classifier finds no boxes", "Give a detector or a segmenter.")


def check_tracking(runtime: Runtime) -> None:
    require_boxes(runtime, "--track")
    require("trackers")
    try:
        import_module("shardline.inference.tracking")
    except ImportError as error:
        if "cannot open shared object file" not in str(error):
            raise
        cause = f"the opencv-python that came with the trackers package needs a desktop's libraries ({error})"
        raise bad_input(
            "--track", cause, "Run: pip install --force-reinstall --no-deps opencv-python-headless"
        ) from None


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise bad_input("min_score", f"{min_score} is not a score", "Give a number from 0 to 1.")


def _lasting(image: ImageInput, pixels: np.ndarray) -> ImageInput:
    """The smallest form that outlives a change of folder or a closed file."""
    if path := path_of(image):
        return storage.absolute(path)
    return image if isinstance(image, bytes) else pixels
