"""Open a video file, a stream or a camera. Each imports only the large library that it needs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from shardline.inference.video.frames import FrameSource
from shardline.inference.video.kinds import stream_address


@contextmanager
def open_frames(source: str | int) -> Iterator[FrameSource]:
    """`source` is a video file's location, a stream's address or a camera's index."""
    with ExitStack() as cleanup:
        if isinstance(source, int):
            from shardline.inference.video.camera import Camera

            yield Camera(source, cleanup)
        elif address := stream_address(source):
            from shardline.inference.video.network import open_stream

            yield open_stream(address, cleanup)
        else:
            from shardline.inference.video.reading import open_video

            yield open_video(source, cleanup)
