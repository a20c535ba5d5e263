"""What a video file and an animated image have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack

from shardline.core.text.display import counted
from shardline.inference.unreadable import REPLACE, UnreadableInput
from shardline.inference.video.frames import USUAL_RATE, Frame
from shardline.inference.video.read_ahead import ReadAhead

MAX_FRAME_PIXELS = 40_000_000  # 8K has 33 million
BATCH_PIXELS = 17_000_000  # eight frames of 1080p, or two of 4K
BATCHES_AHEAD = 2


class Recording(ABC):
    """A damaged or cut-off file gives the frames that it still has, and then raises `UnreadableInput`."""

    rate = USUAL_RATE
    frame_count = 0
    is_live = False
    without_frames: tuple[str, str] | None = None  # a likelier cause than damage, and its fix

    def __init__(self, name: str, cleanup: ExitStack) -> None:
        self.name = name
        self._cleanup = cleanup
        self._damaged = False

    def batches(self, size: int) -> Iterator[list[Frame]]:
        return self._cleanup.enter_context(ReadAhead(self._batches(size), BATCHES_AHEAD))

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Those that can be read. It sets `_damaged` if the file should have more."""

    def _batches(self, size: int) -> Iterator[list[Frame]]:
        batch: list[Frame] = []
        count = 0
        for frame in self.frames():
            batch.append(frame)
            count += 1
            height, width, _ = frame.pixels.shape
            if len(batch) == size or (len(batch) + 1) * height * width > BATCH_PIXELS:
                yield batch
                batch = []
        if batch:
            yield batch
        if not count:
            cause = f"it is damaged, or its frames have more than the limit of {MAX_FRAME_PIXELS:,} pixels"
            raise UnreadableInput(self.name, *(self.without_frames or (cause, REPLACE)))
        if self._damaged:
            cause = f"it is cut off or damaged, and only {counted(count, 'frame')} could be read"
            raise UnreadableInput(self.name, cause, "Copy it again from where it was recorded.")
