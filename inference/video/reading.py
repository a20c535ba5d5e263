"""Decode a video with FFmpeg, through PyAV."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from fractions import Fraction
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from shardline.core import storage
from shardline.inference.unreadable import REPLACE, UnreadableInput
from shardline.inference.video.animation import Animation, open_animation
from shardline.inference.video.endings import is_cut_off
from shardline.inference.video.frames import USUAL_RATE, Frame
from shardline.inference.video.pixels import Display
from shardline.inference.video.recording import MAX_FRAME_PIXELS, Recording

MISSING_SECONDS = 0.5  # how far a whole file may end before its stated duration

# Only these demuxers run, whatever a file is called. Others, such as playlists, open further files and URLs.
_WITH_DURATION = ("mov", "matroska", "avi", "asf", "flv", "mxf")  # for the others, FFmpeg only estimates one
_BARE = ("h264", "hevc", "mpegvideo", "m4v", "mjpeg", "jpeg_pipe", "mpjpeg")
DEMUXERS = (*_WITH_DURATION, *_BARE, "mpegts", "mpeg", "ogg", "gif")
# A title need not be in UTF-8. From version 19 on, PyAV accepts that by itself and has no such argument.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def open_video(location: str, cleanup: ExitStack) -> Recording:
    file = cleanup.enter_context(_open_file(location))
    if image := open_animation(file):
        return Animation(location, image, cleanup)
    file.seek(0)
    try:
        container = open_container(file, DEMUXERS, {})
    except (av.FFmpegError, OSError):  # a file that is cut off can make it seek outside the file
        cause = "it is not a video, or it was cut off before its index was written"
        raise UnreadableInput(location, cause, REPLACE) from None
    return EncodedVideo(location, container, cleanup, file)


def open_container(
    source: IO[bytes] | str, demuxers: Sequence[str], options: Mapping[str, str], timeout: float | None = None
) -> InputContainer:
    return av.open(
        source,
        "r",
        container_options={"format_whitelist": ",".join(demuxers), **options},
        options={"max_pixels": str(MAX_FRAME_PIXELS)},  # for the frames that are decoded to probe the video
        timeout=timeout,
        **_ANY_METADATA,
    )


def _open_file(name: str) -> IO[bytes]:
    location = storage.absolute(name)
    if not storage.is_file(location):
        raise UnreadableInput(name, "there is no such file", "Give a video file, or a camera's index.")
    if not storage.size(location):
        raise UnreadableInput(name, "the file is empty", REPLACE)
    try:
        return storage.open_read(location)
    except PermissionError:
        raise UnreadableInput(name, "you may not read this file", "Change its permissions.") from None


class EncodedVideo(Recording):
    def __init__(self, name: str, container: InputContainer, cleanup: ExitStack, file: IO[bytes] | None = None) -> None:
        super().__init__(name, cleanup)
        self._file = file
        self.container = cleanup.enter_context(container)
        self.demuxer = self.container.format.name.partition(",")[0]
        self._stream = self._video_stream()
        seconds = (self.container.duration or 0) / av.time_base
        self._stated_seconds = seconds if self.demuxer in _WITH_DURATION else 0
        self.has_timestamps = self.demuxer not in _BARE
        # A bare stream's average rate is FFmpeg's default, whatever its own headers say.
        average_rate = self._stream.average_rate if self.has_timestamps else None
        rate = average_rate or self._stream.guessed_rate or USUAL_RATE
        self.rate = Fraction(rate.numerator, rate.denominator)  # PyAV 19 has a type of its own
        self.frame_count = self._stream.frames or round(seconds * self.rate)

    def _video_stream(self) -> av.VideoStream:
        streams = [each for each in self.container.streams.video if not each.disposition & Disposition.attached_pic]
        if not streams:
            raise UnreadableInput(self.name, "it has no video track", REPLACE)
        stream = streams[0]
        if stream.codec_context is None:
            raise UnreadableInput(self.name, "its codec is unknown", "Convert it to H.264.")
        stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        # With no duration, a broken last frame may be the only sign of a cut, and H.264's frame threads can lose it.
        needs_every_error = self.demuxer not in _WITH_DURATION and stream.codec_context.name == "h264"
        stream.thread_type = "SLICE" if needs_every_error else "AUTO"
        return stream

    def frames(self) -> Iterator[Frame]:
        display = None
        start = 0.0
        time = 0.0
        for index, decoded in enumerate(self._decoded()):
            if display is None:
                display = Display(decoded, self._stream.sample_aspect_ratio)
                start = decoded.time or 0.0
            elif decoded.time is not None and decoded.time - start > time:
                time = decoded.time - start
            else:  # it has no timestamp, or the clock starts again, as where two recordings were joined
                time += 1 / float(self.rate)
            yield Frame(index, time, display.pixels(decoded))

    def _decoded(self) -> Iterator[av.VideoFrame]:
        started = False
        for packet in self._packets():
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                if started:  # a recording may well begin with packets that need an earlier key frame
                    self._damaged = True
                continue
            for frame in frames:
                if started and frame.is_corrupt:  # the decoder has filled in what was missing
                    self._damaged = True
                started = True
                yield frame

    def _packets(self) -> Iterator[av.Packet | None]:
        """The video's packets, and then None, which makes the decoder give up the frames that it holds."""
        end = 0.0
        last_starts: deque[float] = deque(maxlen=2)  # of the video's packets
        try:
            for packet in self.container.demux():  # of every track, since the stated duration is the longest one's
                is_video = packet.stream.index == self._stream.index
                if packet.pts is not None and packet.time_base:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                    if is_video:
                        last_starts.append(float(packet.pts * packet.time_base))
                if packet.is_corrupt:
                    self._damaged = True
                elif packet.size and is_video:
                    yield packet
        except av.FFmpegError:
            self._damaged = True
        if self._ends_early(end, last_starts) or (self._file and is_cut_off(self._file, self.demuxer)):
            self._damaged = True
        yield None

    def _ends_early(self, end: float, last_starts: Sequence[float]) -> bool:
        """WMV and FLV do not say how long a frame lasts, so the last may last as long as the one before it."""
        if len(last_starts) < 2:
            return False
        return max(end, 2 * max(last_starts) - min(last_starts)) < self._stated_seconds - MISSING_SECONDS
