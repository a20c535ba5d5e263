"""What is kept of an image to compare it with others: a few cells in colour, followed by more in grey."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from shardline.core.data.looks import look_of

COLOUR_SIDE = 12
GREY_SIDE = 32
DECODED_SIDE = 72  # a JPEG is decoded at no less than this
_COLOUR_BYTES = 3 * COLOUR_SIDE**2


def make_thumbnail(image: Image.Image) -> bytes:
    colour = image.resize((COLOUR_SIDE, COLOUR_SIDE), Image.Resampling.HAMMING)
    grey = image.convert("L").resize((GREY_SIDE, GREY_SIDE), Image.Resampling.HAMMING)
    return colour.tobytes() + grey.tobytes()


def colours_of(thumbnails: Sequence[bytes], images: Sequence[int]) -> np.ndarray:
    """Images × cells × RGB, in uint8. Ask for a few at a time, so that the thumbnails are never in memory twice."""
    joined = b"".join([thumbnails[image][:_COLOUR_BYTES] for image in images])
    return np.frombuffer(joined, np.uint8).reshape(len(images), COLOUR_SIDE**2, 3)


def greys_of(thumbnails: Sequence[bytes], images: Sequence[int]) -> np.ndarray:
    """Images × rows × columns, in float32."""
    joined = b"".join([thumbnails[image][_COLOUR_BYTES:] for image in images])
    return np.frombuffer(joined, np.uint8).reshape(len(images), GREY_SIDE, GREY_SIDE).astype(np.float32)


def look_of_thumbnail(thumbnail: bytes) -> str:
    """The grey cells are taken four at a time, since finer ones vary with the way an image was resized."""
    cells = np.frombuffer(thumbnail, np.uint8)
    greys = cells[_COLOUR_BYTES:].reshape(GREY_SIDE // 2, 2, GREY_SIDE // 2, 2).mean(axis=(1, 3))
    return look_of(np.append(cells[:_COLOUR_BYTES], greys))
