"""Tell videos from images, and network streams from files."""

import re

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


def is_video(location: str) -> bool:
    """Whether the file is a video by its name, or an animation by its content."""
    if location.lower().endswith(VIDEO_SUFFIXES):
        return True
    try:
        with storage.open_read(location) as file:
            return open_animation(file) is not None
    except OSError:  # whoever reads it says why
        return False


def refuse_stream(typed: str) -> None:
    """The error names only the scheme, since cameras take passwords and keys in any part of an address."""
    if address := _STREAM.match(typed):
        where = f"{address[1]}://…"
        cause = "this is a network stream or a web address, and Shardline reads only files and this machine's cameras"
        raise UnreadableInput(where, cause, "Save it to a file, or in Python give its frames to `model.predict`.")
