"""What the server accepts. Together these bound its memory, whatever clients send."""

from dataclasses import dataclass

MAX_IMAGES = 256  # in one request
MAX_JSON_LISTS = 2_200_000  # the pixels of one 1080p frame; parsed, each list takes 30 times its size
HELD_BODIES = 16  # the requests in progress may hold as many bytes as this many of the largest bodies
HELD_IMAGES = 2  # and as many decoded pixels as this many of the largest images
STUCK_SECONDS = 600  # a run of the model that takes longer makes the server unhealthy


@dataclass(frozen=True)
class Limits:
    """Each applies to one request."""

    body_bytes: int
    pixels: int  # of all its images together
    pause_seconds: float = 10  # in the middle of the body
    body_seconds: float = 60
