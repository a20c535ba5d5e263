"""Open a video file or a camera. Each needs a large library that the other does not."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from shardline.inference.video.frames import FrameSource


@contextmanager
def open_frames(source: str | int) -> Iterator[FrameSource]:
    """`source` is a video file's location or a camera's index."""
    with ExitStack() as cleanup:
        if isinstance(source, int):
            from shardline.inference.video.camera import Camera

            yield Camera(source, cleanup)
        else:
            from shardline.inference.video.reading import open_video

            yield open_video(source, cleanup)
