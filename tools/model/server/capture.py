"""`serve --capture`: keep the images that are worth labelling in a folder, for `suggest`."""

import hashlib
import io
import os
import queue
import re
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.images import decode_upright, open_image
from shardline.tools.model.server.metrics import Metrics

WAITING_BYTES = 64_000_000  # an image that finds so much ahead of it is dropped
FINISH_SECONDS = 5  # for the waiting images, once the server has stopped
BLOCK_BYTES = 4096  # what even the smallest file takes of a disk
LABEL_SUFFIXES = (".xml", ".txt", ".json")
# A still camera never sends the same bytes twice. Its scene is kept again once it has changed, or after a while.
SCENE_SIZE = (32, 32)
SCENE_CHANGE = 12  # of 255, in any one of those pixels
SCENE_SECONDS = 600
MOST_SCENES = 256

_OWN_NAME = re.compile(r"capture-[0-9a-f]{32}\.[a-z]+")
_UNFINISHED = re.compile(rf"\.{_OWN_NAME.pattern}\.partial")


class Capture:
    """A thread of its own writes the images, within its context. Once the budget is spent, the oldest make room."""

    def __init__(self, typed: str, budget: int, metrics: Metrics, note: Callable[[str], None]) -> None:
        """`budget` is in bytes, and includes what earlier servers captured there."""
        folder = storage.absolute(typed)
        if storage.is_remote(folder):
            raise bad_input(typed, "images are captured only on a disk", "Give --capture a folder or a mounted volume.")
        storage.require_writable(folder, "Give --capture another.")
        self._folder = Path(folder)
        self._budget = budget
        self._outcomes = metrics.captures
        self._note = note
        self._waiting: queue.SimpleQueue[bytes | np.ndarray | None] = queue.SimpleQueue()
        self._offered_bytes = self._handled_bytes = 0  # each has one thread that writes it
        self._scenes: deque[tuple[float, np.ndarray]] = deque(maxlen=MOST_SCENES)
        self._thread = threading.Thread(target=self._work, name="capture", daemon=True)
        files = [path for path in self._folder.iterdir() if path.is_file() and not path.is_symlink()]
        for path in files:
            if _UNFINISHED.fullmatch(path.name):
                path.unlink()
        own = sorted(
            (path for path in files if _OWN_NAME.fullmatch(path.name)), key=lambda path: path.stat().st_mtime_ns
        )
        self._sizes = OrderedDict((path, max(path.stat().st_size, BLOCK_BYTES)) for path in own)  # oldest first
        self._kept_bytes = sum(self._sizes.values())
        metrics.captured_bytes.set_function(lambda: self._kept_bytes)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        self._thread.join(FINISH_SECONDS)

    def offer(self, image: bytes | np.ndarray) -> None:
        """A file, or RGB pixels. It never waits."""
        if self._offered_bytes - self._handled_bytes >= WAITING_BYTES:
            self._outcomes.labels("busy").inc()
            return
        self._offered_bytes += _size_of(image)
        self._waiting.put(image)

    def _work(self) -> None:
        outcome = ""
        while (image := self._waiting.get()) is not None:
            try:
                outcome = self._keep(image if isinstance(image, bytes) else _as_png(image))
            except Exception as error:  # a disk may be full or away for a while
                if outcome != "failed":
                    self._note(f"Cannot capture images in {self._folder}: {error}")
                outcome = "failed"
            self._handled_bytes += _size_of(image)
            self._outcomes.labels(outcome).inc()

    def _keep(self, file: bytes) -> str:
        """Returns what became of it."""
        path = self._folder / f"{_stem_of(file)}.{_suffix_of(file)}"
        size = _size_of(file)
        if size > self._budget:
            return "too_large"
        if path.exists() or path.is_symlink():
            return "repeat"
        scene = np.asarray(decode_upright(file, SCENE_SIZE).resize(SCENE_SIZE, Image.Resampling.BOX), np.int16)
        now = time.monotonic()
        if any(now - at < SCENE_SECONDS and np.abs(scene - seen).max() < SCENE_CHANGE for at, seen in self._scenes):
            return "repeat"
        self._kept_bytes -= self._sizes.pop(path, 0)  # someone has taken it away
        while self._kept_bytes + size > self._budget:
            self._give_up_oldest()
        _write_whole(path, file)
        self._sizes[path] = size
        self._kept_bytes += size
        self._scenes.append((now, scene))
        return "kept"

    def _give_up_oldest(self) -> None:
        """An image that someone has changed, or has labelled where it lies, is theirs now, and stays."""
        path = next(iter(self._sizes))
        is_labelled = any(path.with_suffix(suffix).exists() for suffix in LABEL_SUFFIXES)
        if path.is_file() and not is_labelled and _stem_of(path.read_bytes()) == path.stem:
            path.unlink()
            self._outcomes.labels("deleted").inc()
        self._kept_bytes -= self._sizes.pop(path)


def _size_of(image: bytes | np.ndarray) -> int:
    return max(len(image) if isinstance(image, bytes) else image.nbytes, BLOCK_BYTES)


def _stem_of(file: bytes) -> str:
    return f"capture-{hashlib.sha256(file).hexdigest()[:32]}"


def _suffix_of(file: bytes) -> str:
    kind = str(open_image(file).format)
    return "jpg" if kind in ("JPEG", "MPO") else kind.lower()


def _as_png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _write_whole(path: Path, content: bytes) -> None:
    """Unlike with `storage.write_bytes`, what a killed server leaves can be told from another program's work."""
    unfinished = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(exist_ok=True)
    try:
        with unfinished.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.rename(path)
    finally:
        unfinished.unlink(missing_ok=True)
