"""Write frames as H.264 in MP4, which browsers and phones play."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from shardline.core.parallel.signals import stop_deferred
from shardline.core.storage.growing import growing_file

TICK = Fraction(1, 90_000)  # seconds; the usual frame rates all take a whole number of these
KEY_FRAME_INTERVAL = 60
LONGEST_SIDE = 16_384  # that x264 takes
# The file is written in fragments, so it plays even after a crash. Closing it makes it an ordinary MP4.
_MP4_OPTIONS = {"movflags": "hybrid_fragmented", "flush_packets": "1"}
_H264_OPTIONS = {"preset": "veryfast", "crf": "21", "bf": "0"}


@contextmanager
def write_video(location: str, rate: Fraction, comment: str = "") -> Iterator["VideoWriter"]:
    """However the context ends, the file has the frames that were written. Without any frames there is no file."""
    with growing_file(location) as path:
        container = av.open(f"file:{path}", "w", format="mp4", options=_MP4_OPTIONS)
        container.metadata["comment"] = comment
        writer = VideoWriter(container, rate)
        try:
            yield writer
        finally:
            with stop_deferred():
                writer.close()


class VideoWriter:
    """Each frame keeps its own time, so a video of variable frame rate plays at its true speed."""

    def __init__(self, container: OutputContainer, rate: Fraction) -> None:
        self._container = container
        self._rate = rate
        self._stream: av.VideoStream | None = None
        self._reformatter = VideoReformatter()
        self._last_tick = -1

    def write(self, pixels: np.ndarray, time: float) -> None:
        """`pixels` are RGB. A frame of another size than the first is scaled to that."""
        height, width, _ = pixels.shape
        if height % 2 or width % 2:  # players need even sides
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        stream = self._stream or self._add_stream(frame)
        frame = self._reformatter.reformat(
            frame,
            stream.width,
            stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        self._last_tick = max(round(time / TICK), self._last_tick + 1)
        frame.pts = self._last_tick
        frame.time_base = TICK
        with stop_deferred():  # a frame that is encoded but not stored would spoil those after it
            self._mux(stream.encode(frame))

    def close(self) -> None:
        with self._container:
            if self._stream:
                self._mux(self._stream.encode(None))

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = round(1 / self._rate / TICK)  # it counts only for the last frame
            self._container.mux(packet)

    def _add_stream(self, first: av.VideoFrame) -> av.VideoStream:
        stream = self._container.add_stream("libx264", rate=self._rate.limit_denominator(1001), options=_H264_OPTIONS)
        assert isinstance(stream, av.VideoStream)
        scale = min(1, LONGEST_SIDE / max(first.width, first.height))
        stream.width, stream.height = (2 * max(1, round(side * scale / 2)) for side in (first.width, first.height))
        stream.pix_fmt = "yuv420p"
        stream.time_base = TICK
        stream.codec_context.time_base = TICK
        stream.gop_size = KEY_FRAME_INTERVAL
        stream.thread_type = "AUTO"
        # Without these, players guess the colours from the frame's size.
        stream.colorspace = Colorspace.ITU709
        stream.color_range = ColorRange.MPEG
        stream.color_primaries = ColorPrimaries.BT709
        stream.color_trc = ColorTrc.BT709
        self._stream = stream
        return stream
