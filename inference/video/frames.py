"""What a video file, a stream and a camera have in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np

USUAL_RATE = Fraction(30)  # frames/s, for a source that states none


@dataclass(frozen=True, eq=False)
class Frame:
    index: int  # from 0
    time: float  # in seconds since the first frame
    pixels: np.ndarray  # H×W×3, uint8 RGB, as a player shows them


class FrameSource(Protocol):
    """An open video file, stream or camera."""

    name: str
    rate: Fraction  # frames/s on average
    frame_count: int  # an estimate, or 0 if there is none
    is_live: bool

    def batches(self, size: int) -> Iterator[list[Frame]]:
        """The frames in order, at most `size` at a time. Another thread decodes the next ones meanwhile."""
