"""Read a camera's stream or a video over RTSP or HTTP. Its address may hold a password, so only its name is shown."""

import logging
import ssl
import threading
import time
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress

import av

from shardline.core.text.display import rough_duration
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.frames import Frame, FrameSource
from shardline.inference.video.kinds import StreamAddress
from shardline.inference.video.read_ahead import ReadAhead
from shardline.inference.video.reading import DEMUXERS, EncodedVideo, open_container

SILENT_SECONDS = 10  # after which a connection counts as lost
RETRY_SECONDS = 1
GIVE_UP_SECONDS = 120  # a camera restarts in less

_NETWORK_DEMUXERS = ("rtsp", "hls")
_LEAST_STEP = 0.001  # seconds from one frame to the next
_CHECK = "Check its address, its password and the network."

# PyAV 19 warns of the options that a connection had no use for. Any address may lead on to one that needs them.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=open_container.__module__)


def open_stream(address: StreamAddress, cleanup: ExitStack) -> FrameSource:
    """A video that states its length is read as a file is, frame by frame and once."""
    video = _connect(address, cleanup)
    has_end = video.container.duration if video.demuxer in _NETWORK_DEMUXERS else video.container.size
    # An MP4's index may be at its end, and not every server can go back from there.
    video.without_frames = ("it is damaged, or cannot be played from this server", "Download it, and give the file.")
    return video if has_end else LiveStream(address, video, cleanup)


def _connect(address: StreamAddress, cleanup: ExitStack) -> EncodedVideo:
    options = {
        "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,udp,crypto",  # a playlist cannot name a local file
        "rtsp_flags": "prefer_tcp",  # UDP loses parts of frames
        "tls_verify": "1",
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    deadline = time.monotonic() + SILENT_SECONDS
    try:
        container = open_container(address.url, (*DEMUXERS, *_NETWORK_DEMUXERS), options, SILENT_SECONDS)
    except av.FFmpegError as error:  # as text, it quotes the address
        reason = "no answer" if time.monotonic() >= deadline else error.strerror
        fix = f"{_CHECK} Name a certificate of your own in SSL_CERT_FILE." if address.is_encrypted else _CHECK
        raise UnreadableInput(address.name, f"the stream cannot be opened ({reason})", fix) from None
    return EncodedVideo(address.name, container, cleanup)


class LiveStream:
    """It connects again whenever it is cut off. The frames' numbers go on, and their times include the gap."""

    frame_count = 0
    is_live = True

    def __init__(self, address: StreamAddress, first: EncodedVideo, cleanup: ExitStack) -> None:
        self.name = address.name
        self.rate = first.rate
        self._address = address
        self._first = first
        self._cleanup = cleanup
        self._closed = threading.Event()
        self._last_arrival = time.monotonic()  # of a frame

    def batches(self, size: int) -> Iterator[list[Frame]]:
        """Only the latest frame, as from a camera. Those that arrive in a burst are offered at twice their rate."""
        patience = 0.5 / float(self.rate) if self._first.has_timestamps else 0
        frames = self._cleanup.enter_context(closing(self._frames()))
        latest = self._cleanup.enter_context(ReadAhead(frames, capacity=1, patience=patience))
        self._cleanup.callback(self._closed.set)
        return ([frame] for frame in latest)

    def _frames(self) -> Generator[Frame, None, None]:
        index = 0
        started = seconds = offset = 0.0
        for video in self._connections():
            for frame in video.frames():
                self._last_arrival = time.monotonic()
                if index == 0:
                    started = self._last_arrival
                elif frame.index == 0 or not video.has_timestamps or offset + frame.time < seconds + _LEAST_STEP:
                    # A camera's own clock may also stand still or step back, as it does at the start of RTSP.
                    offset = max(self._last_arrival - started, seconds + _LEAST_STEP) - frame.time
                seconds = offset + frame.time
                yield Frame(index, seconds, frame.pixels)
                index += 1

    def _connections(self) -> Iterator[EncodedVideo]:
        with self._first.container:  # many cameras allow few connections
            yield self._first
        warned_after = None
        while not self._closed.is_set():
            if time.monotonic() - self._last_arrival > GIVE_UP_SECONDS:
                cause = f"the stream has sent no frame for {rough_duration(GIVE_UP_SECONDS)}"
                raise UnreadableInput(self.name, cause, "Check the camera and the network.")
            if warned_after != self._last_arrival:
                warned_after = self._last_arrival
                logging.getLogger(__name__).warning("Warning: %s: the stream was cut off. Reconnecting.", self.name)
            if not self._closed.wait(RETRY_SECONDS):
                with ExitStack() as connection, suppress(UnreadableInput):
                    yield _connect(self._address, connection)
