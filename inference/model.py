"""`shardline.load`, and the model that it returns."""

import io
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from shardline.core import storage
from shardline.core.data.dataset import TaskName
from shardline.core.data.instances import Instances
from shardline.core.images import IMAGE_SUFFIXES
from shardline.inference import runtimes
from shardline.inference.counting import Line
from shardline.inference.inputs import ImageInput, list_folder, path_of
from shardline.inference.predicting import check_min_score, check_tracking, predict_frames, predict_images
from shardline.inference.result import Result
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.video.kinds import refuse_stream
from shardline.inference.video.opening import open_frames


def load(model: str | os.PathLike[str]) -> "Model":
    """Load a model's folder, the newest version in ROOT/serving/NAME, or an exported .onnx, .xml or .tflite file.

    It may be in a bucket. Raises `InputError` if there is no such model, or if it is damaged.

    >>> model = shardline.load("shardline-runs/serving/photos")
    """
    return Model(runtimes.open_runtime(os.fspath(model)))


class Model:
    """A trained model, as `shardline.load` returns it. Threads may share it.

    A forked process opens an .onnx or .tflite file again by itself. Other models raise `ShardlineError` there.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._card = runtime.card
        self._shared = _SharedRuntime(runtime)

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

    @overload  # a path's type does not tell a file from a folder
    def predict(self, images: str | os.PathLike[str], *, min_score: float | None = None) -> Any: ...

    @overload
    def predict(self, images: ImageInput, *, min_score: float | None = None) -> Result: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, images: Iterable[ImageInput], *, min_score: float | None = None) -> list[Result]: ...

    def predict(self, images: Any, *, min_score: float | None = None) -> Result | list[Result]:
        """Predict on a path, an image file's bytes, a PIL image or an RGB array. A list or a folder gives a list.

        `min_score` replaces the model's thresholds. Raises `InputError` for an image that cannot be read, and for a
        video or an animation, which `stream` takes.

        >>> {found.file: found.labels for found in model.predict("new-photos")}
        """
        check_min_score(min_score)
        is_list = _is_list(images)
        named: list[tuple[str, ImageInput]] = []
        for index, image in enumerate(images if is_list else [images]):
            name = path_of(image) or (f"images[{index}]" if is_list else "the image")
            named += [(path, path) for path in _in_folder(image)] or [(name, image)]
        results = [result for result, _ in predict_images(self._shared, named, min_score)]
        return results[0] if not is_list and named[0][1] is images else results

    def stream(
        self,
        source: str | os.PathLike[str] | int,
        *,
        min_score: float | None = None,
        track: bool = False,
        line: Sequence[float] | None = None,
    ) -> Iterator[Result]:
        """A result for each frame of a video file, an RTSP or HTTP address, or the camera with this index.

        `track` gives them `track_ids` and `totals`. A `line`, as x1, y1, x2 and y2 in pixels, adds `crossings` too.
        A live source skips the frames that the loop is too slow for. Raises `InputError` if the source cannot be read;
        a video that is cut off gives its frames first.

        >>> [found.seconds for found in model.stream("clip.mp4") if "cat" in found.labels]
        """
        check_min_score(min_score)
        ends = None if line is None else Line.parse(line)
        track = track or line is not None
        if track:
            check_tracking(self._shared)
        with open_frames(source if isinstance(source, int) else os.fspath(source)) as video:
            yield from predict_frames(self._shared, video, min_score, track, ends)

    def __repr__(self) -> str:
        return f"<Model for {self.task} of {len(self.labels)} classes, from {self.path}>"


def runtime_of(model: Model | str | os.PathLike[str]) -> Runtime:
    """For the functions that take a loaded model or its path."""
    return (model if isinstance(model, Model) else load(model))._shared


class _SharedRuntime(Runtime):
    """Threads take turns. A fork opens the model again: it copies no threads, so an inherited one may hang."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime.location, runtime.card)
        self._by_process = {os.getpid(): (runtime, threading.Lock())}

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        process = os.getpid()
        if process not in self._by_process:
            self._by_process[process] = (runtimes.open_runtime(self.location), threading.Lock())
        runtime, lock = self._by_process[process]
        with lock:
            return runtime.predict(images)


def _is_list(images: object) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim == 4
    return isinstance(images, Iterable) and not isinstance(images, str | bytes | bytearray | memoryview | io.IOBase)


def _in_folder(image: ImageInput) -> list[str]:
    """What the command would take from it, if it is a folder. Reading a video then leads to `stream`."""
    path = path_of(image)
    if not path or path.lower().endswith(IMAGE_SUFFIXES):  # in a bucket, asking would take a request for each image
        return []
    refuse_stream(path)
    if not storage.is_folder(storage.absolute(path)):
        return []
    images, videos = list_folder(path)
    return [storage.join(path, name) for name in images or videos]
