"""What a video file and a camera have in common."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np

from shardline.core.errors import InputError

USUAL_RATE = Fraction(30)  # frames/s, for a source that states none


@dataclass(frozen=True, eq=False)
class Frame:
    index: int  # from 0
    time: float  # in seconds since the first frame
    pixels: np.ndarray  # H×W×3, uint8 RGB, as a player shows them


class FrameSource(Protocol):
    """An open video file or camera."""

    rate: Fraction  # frames/s on average
    frame_count: int  # an estimate, or 0 if there is none

    def batches(self, size: int) -> Iterator[list[Frame]]:
        """The frames in order, at most `size` at a time. Another thread decodes the next ones meanwhile."""


class UnreadableVideo(InputError):
    """A video or camera that gives no frames, or not all of them."""

    def __init__(self, where: str, cause: str, fix: str) -> None:
        super().__init__(f"{where}: {cause}. {fix}")
        self.cause = cause


def open_frames(source: str | int) -> AbstractContextManager[FrameSource]:
    """`source` is a video file's location or a camera's index. Each needs a large library that the other does not."""
    if isinstance(source, int):
        from shardline.inference.video.camera import open_camera

        return open_camera(source)
    from shardline.inference.video.reading import open_video

    return open_video(source)
