"""Read a camera with OpenCV, which knows each operating system's way to one."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from typing import Any

from shardline.core.process import borrowed_environment
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.frames import USUAL_RATE, Frame
from shardline.inference.video.read_ahead import ReadAhead

with borrowed_environment(dict(os.environ)):  # the import sets variables
    import cv2

LAST_INDEX = 99  # OpenCV reads the hundreds as the number of a back end
_SILENT = 0  # a log level


class Camera:
    frame_count = 0
    is_live = True

    def __init__(self, index: int, cleanup: ExitStack) -> None:
        self.name = f"camera {index}"
        self._cleanup = cleanup
        fix = "The first camera is 0. Check that it is connected, that you may use it, and that no other program does."
        if not 0 <= index <= LAST_INDEX:
            raise UnreadableInput(self.name, "there is no such camera", fix)
        self._capture = _open_quietly(index)
        cleanup.callback(self._capture.release)
        if not self._capture.isOpened():
            raise UnreadableInput(self.name, "it cannot be opened", fix)
        stated_rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = Fraction(round(stated_rate)) if stated_rate >= 1 else USUAL_RATE

    def batches(self, size: int) -> Iterator[list[Frame]]:
        """Only ever the latest frame: a model that is slower than the camera skips frames, and does not fall behind."""
        latest = self._cleanup.enter_context(ReadAhead(self._frames(), capacity=1, patience=0))
        return ([frame] for frame in latest)

    def _frames(self) -> Iterator[Frame]:
        started = 0.0
        for index in itertools.count():
            received, bgr = self._capture.read()
            if not received:
                raise UnreadableInput(self.name, "it has stopped sending frames", "Check its connection.")
            now = time.monotonic()
            if index == 0:
                started = now
            yield Frame(index, now - started, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))


def _open_quietly(index: int) -> cv2.VideoCapture:
    """OpenCV logs a line for each back end that has no such camera."""
    log: Any = getattr(cv2.utils, "logging", cv2)  # it moved there in 4.13
    level = log.getLogLevel()
    log.setLogLevel(_SILENT)
    try:
        return cv2.VideoCapture(index)
    finally:
        log.setLogLevel(level)
