"""Read a video file with FFmpeg, through PyAV."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from shardline.core import storage
from shardline.core.text.display import counted
from shardline.vision.video.frames import USUAL_RATE, Frame, UnreadableVideo
from shardline.vision.video.pixels import Display
from shardline.vision.video.read_ahead import ReadAhead

MAX_FRAME_PIXELS = 40_000_000  # 8K has 33 million
BATCH_PIXELS = 17_000_000  # eight frames of 1080p, or two of 4K
BATCHES_AHEAD = 2
MISSING_SECONDS = 0.5  # how far a whole file may end before its stated duration

# Only these demuxers run, whatever a file is called. Others, such as playlists, open further files and URLs.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,gif"
# A title need not be in UTF-8. From version 19 on, PyAV accepts that by itself and has no such argument.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_REPLACE = "Replace it or leave it out."


@contextmanager
def open_video(location: str) -> Iterator["VideoFile"]:
    with ExitStack() as cleanup:
        yield VideoFile(location, cleanup)


class VideoFile:
    """A damaged or cut-off file gives the frames that it still has, and then raises `UnreadableVideo`."""

    def __init__(self, location: str, cleanup: ExitStack) -> None:
        self._name = location
        self._cleanup = cleanup
        self._container = cleanup.enter_context(self._open_container(cleanup.enter_context(self._open_file())))
        self._stream = self._video_stream()
        self._stated_seconds = (self._container.duration or 0) / av.time_base
        self._seconds_read = 0.0
        self._damaged = False
        rate = self._stream.average_rate or self._stream.guessed_rate or USUAL_RATE
        self.rate = Fraction(rate.numerator, rate.denominator)  # PyAV 19 has a type of its own
        self.frame_count = self._stream.frames or round(self._stated_seconds * self.rate)

    def batches(self, size: int) -> Iterator[list[Frame]]:
        return self._cleanup.enter_context(ReadAhead(self._batches(size), BATCHES_AHEAD))

    def _open_file(self) -> IO[bytes]:
        location = storage.absolute(self._name)
        if not storage.is_file(location):
            raise UnreadableVideo(self._name, "there is no such file", "Give a video file, or a camera's index.")
        if not storage.size(location):
            raise UnreadableVideo(self._name, "the file is empty", _REPLACE)
        try:
            return storage.open_read(location)
        except PermissionError:
            raise UnreadableVideo(self._name, "you may not read this file", "Change its permissions.") from None

    def _open_container(self, file: IO[bytes]) -> InputContainer:
        try:
            return av.open(
                file,
                "r",
                container_options={"format_whitelist": _CONTAINERS},
                options={"max_pixels": str(MAX_FRAME_PIXELS)},  # for the frames that are decoded to probe the file
                **_ANY_METADATA,
            )
        except (av.FFmpegError, OSError):  # a file that is cut off can make it seek outside the file
            cause = "it is not a video, or it was cut off before its index was written"
            raise UnreadableVideo(self._name, cause, _REPLACE) from None

    def _video_stream(self) -> av.VideoStream:
        streams = [each for each in self._container.streams.video if not each.disposition & Disposition.attached_pic]
        if not streams:
            raise UnreadableVideo(self._name, "it has no video track", _REPLACE)
        stream = streams[0]
        if stream.codec_context is None:
            raise UnreadableVideo(self._name, "its codec is unknown", "Convert it to H.264.")
        stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        stream.thread_type = "AUTO"
        return stream

    def _batches(self, size: int) -> Iterator[list[Frame]]:
        batch: list[Frame] = []
        count = 0
        for frame in self._frames():
            batch.append(frame)
            count += 1
            height, width, _ = frame.pixels.shape
            if len(batch) == size or (len(batch) + 1) * height * width > BATCH_PIXELS:
                yield batch
                batch = []
        if batch:
            yield batch
        self._require_whole(count)

    def _frames(self) -> Iterator[Frame]:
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
                started = True
                yield frame

    def _packets(self) -> Iterator[av.Packet | None]:
        """The video's packets, and then None, which makes the decoder give up the frames that it holds."""
        try:
            for packet in self._container.demux():  # of every track, since the stated duration is the longest one's
                if packet.pts is not None and packet.time_base:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._seconds_read = max(self._seconds_read, end)
                if packet.is_corrupt:
                    self._damaged = True
                elif packet.size and packet.stream.index == self._stream.index:
                    yield packet
        except av.FFmpegError:
            self._damaged = True
        yield None

    def _require_whole(self, frames_read: int) -> None:
        if not frames_read:
            cause = f"it is damaged, or its frames have more than the limit of {MAX_FRAME_PIXELS:,} pixels"
            raise UnreadableVideo(self._name, cause, _REPLACE)
        if self._damaged or self._seconds_read < self._stated_seconds - MISSING_SECONDS:
            cause = f"it is cut off or damaged, and only {counted(frames_read, 'frame')} could be read"
            raise UnreadableVideo(self._name, cause, "Copy it again from where it was recorded.")
