"""Tell videos from images, and network streams from files."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from shardline.core import storage
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.animation import open_animation

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".mxf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".m2v", ".mjpeg", ".mjpg"),  # without a container
)

# The second slash is optional because pathlib folds the two into one.
_STREAM = re.compile(r"(?i)(rtsps?|rtmps?|https?|rtp|udp|tcp|srt|mms)://?")
_READABLE_SCHEMES = ("rtsp", "rtsps", "http", "https")


@dataclass(frozen=True)
class StreamAddress:
    """Cameras take passwords and keys in any part of an address, so `name` has only the scheme, host and port."""

    name: str
    url: str = field(repr=False)

    @property
    def is_encrypted(self) -> bool:
        return self.url.startswith(("rtsps:", "https:"))


def is_video(location: str) -> bool:
    """Whether the file is a video by its name, or an animation by its content."""
    if location.lower().endswith(VIDEO_SUFFIXES):
        return True
    try:
        with storage.open_read(location) as file:
            return open_animation(file) is not None
    except OSError:  # whoever reads it says why
        return False


def stream_address(typed: str) -> StreamAddress | None:
    """None for anything but a network address."""
    if not (start := _STREAM.match(typed)):
        return None
    scheme = start[1].lower()
    nameless = f"{scheme}://…"
    if scheme not in _READABLE_SCHEMES:
        raise UnreadableInput(nameless, "Shardline reads no stream of this kind", "Give an RTSP or HTTP address.")
    url = f"{scheme}://{typed[start.end() :]}"
    try:
        parts = urlsplit(url)
        is_valid = parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:  # it quotes what it took for the port
        is_valid = False
    if not is_valid:
        fix = "In a password, write / as %2F, ? as %3F, # as %23 and [ as %5B."
        raise UnreadableInput(nameless, "this is not a stream's address", fix)
    if url.count("@") > parts.netloc.count("@"):  # what looks like the host may be part of a login
        return StreamAddress(nameless, url)
    return StreamAddress(f"{scheme}://{parts.netloc.rpartition('@')[2]}", url)


def refuse_stream(typed: str) -> None:
    """Where an image is wanted."""
    if address := stream_address(typed):
        fix = "Give it to `model.stream`, or save the image to a file."
        raise UnreadableInput(address.name, "this is a network stream or a web address", fix)
