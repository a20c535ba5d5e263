"""`shardline.load`, and the model that it returns."""

import io
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, overload

import numpy as np

from shardline.core import storage
from shardline.core.data.dataset import TaskName
from shardline.core.errors import bad_input
from shardline.core.images import UnreadableImage
from shardline.inference.batches import BATCH_SIZE, decoded_batches
from shardline.inference.inputs import ImageInput, read_pixels
from shardline.inference.result import Result
from shardline.inference.runtimes import open_runtime
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.video.frames import Frame, FrameSource, UnreadableVideo, open_frames
from shardline.tasks import TASKS
from shardline.tasks.prediction import Answer, Prediction


def load(model: str | os.PathLike[str]) -> "Model":
    """Load a model's folder, the newest version in ROOT/serving/NAME, or an exported .onnx, .xml or .tflite file.

    It may be in a bucket. Raises `InputError` if there is no such model, or if it is damaged.
    """
    return Model(open_runtime(os.fspath(model)))


class Model:
    """A trained model, as `shardline.load` returns it. Threads may share it.

    A forked process opens an .onnx or .tflite file again by itself. Other models raise `ShardlineError` there.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._card = runtime.card
        self._by_process = {os.getpid(): (runtime, threading.Lock())}

    @property
    def path(self) -> str:
        """The version's folder, or the exported file."""
        return self._runtime.location

    @property
    def task(self) -> TaskName:
        return self._card.spec.task

    @property
    def labels(self) -> dict[int, str]:
        """The class names, by id."""
        return dict(self._card.spec.labels)

    @property
    def thresholds(self) -> dict[str, float]:
        """The lowest score that is reported, by class name. A classifier has none."""
        labels = self._card.spec.labels
        return {labels[class_id]: threshold for class_id, threshold in self._card.thresholds.items()}

    @overload
    def predict(self, images: ImageInput, *, min_score: float | None = None) -> Result: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, images: Iterable[ImageInput], *, min_score: float | None = None) -> list[Result]: ...

    def predict(self, images: Any, *, min_score: float | None = None) -> Result | list[Result]:
        """Predict on a path, an image file's bytes, a PIL image or an RGB array. A list gives a list.

        `min_score` replaces the model's thresholds. Raises `InputError` for an image that cannot be read, and for a
        video or an animation, which `stream` takes.
        """
        check_min_score(min_score)
        if not _is_several(images):
            return self._results([images], [self._read(images)], min_score)[0]
        images = list(images)
        results: list[Result] = []
        for batch in decoded_batches(lambda index: self._read(images[index], f"images[{index}]"), range(len(images))):
            start = len(results)
            results += self._results(images[start : start + len(batch)], batch, min_score)
        return results

    def stream(self, source: str | os.PathLike[str] | int, *, min_score: float | None = None) -> Iterator[Result]:
        """A result for each frame of a video file, or of the camera with this index, with its `frame` and `seconds`.

        A camera skips the frames that the loop is too slow for. Raises `InputError` if the source cannot be read; a
        video that is cut off gives its frames first.
        """
        check_min_score(min_score)
        with open_frames(source if isinstance(source, int) else os.fspath(source)) as video:
            for frames in frame_batches(self._runtime, video, str(source)):
                batch = [frame.pixels for frame in frames]
                for frame, result in zip(frames, self._results(list(batch), batch, min_score), strict=True):
                    yield replace(result, frame=frame.index, seconds=frame.time)

    def __repr__(self) -> str:
        return f"<Model for {self.task} of {len(self.labels)} classes, from {self.path}>"

    def _read(self, image: ImageInput, name: str = "the image") -> np.ndarray:
        pixels = read_pixels(image, self._card.spec.white_level, name)
        self._runtime.require_size(str(image) if isinstance(image, str | os.PathLike) else name, *pixels.shape[:2])
        return pixels

    def _own_runtime(self) -> "tuple[Runtime, threading.Lock]":
        """A fork copies no threads, so the runtime that it inherits may hang, and the lock may stay taken."""
        process = os.getpid()
        if process not in self._by_process:
            self._by_process[process] = (open_runtime(self.path), threading.Lock())
        return self._by_process[process]

    def _results(self, images: list[ImageInput], batch: list[np.ndarray], min_score: float | None) -> list[Result]:
        """`batch` holds the pixels of `images`."""
        runtime, lock = self._own_runtime()
        with lock:
            predictions = runtime.predict(batch)
        results = []
        for image, pixels, prediction in zip(images, batch, predictions, strict=True):
            height, width, _ = pixels.shape
            answers = pick_answers(runtime, prediction, min_score)
            read_again = partial(read_pixels, _lasting(image, pixels), self._card.spec.white_level)
            results.append(Result(height, width, answers, read_again))
        return results


def frame_batches(runtime: Runtime, video: FrameSource, name: str) -> Iterator[list[Frame]]:
    """Frames are held to the same limits as images."""
    for frames in video.batches(BATCH_SIZE):
        try:
            for frame in frames:
                runtime.check_size(*frame.pixels.shape[:2])
        except UnreadableImage as error:
            raise UnreadableVideo(name, str(error), "Scale it down, or crop it.") from None
        yield frames


def pick_answers(runtime: Runtime, prediction: Prediction, min_score: float | None) -> list[Answer]:
    """What reaches the model's own thresholds, or `min_score` if that is given."""
    spec = runtime.card.spec
    task = TASKS[spec.task]
    if min_score is None:
        return task.answers(prediction, spec.labels, runtime.card.thresholds)
    answers = task.answers(prediction, spec.labels, dict.fromkeys(spec.labels, min_score))
    return [answer for answer in answers if answer.score >= min_score]  # a classifier ignores thresholds


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise bad_input("min_score", f"{min_score} is not a score", "Give a number from 0 to 1.")


def _is_several(images: object) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim == 4
    return isinstance(images, Iterable) and not isinstance(images, str | bytes | bytearray | memoryview | io.IOBase)


def _lasting(image: ImageInput, pixels: np.ndarray) -> ImageInput:
    """What a result keeps to draw on: the smallest form that outlives a change of folder or a closed file."""
    if isinstance(image, str | os.PathLike):
        return storage.absolute(image)
    return image if isinstance(image, bytes) else pixels
