"""Images of more than 8 bits.

Sensors fill 10, 12 or 14 of a file's 16 bits, and the file does not say how many. So each data set has one *white
level*, the value that becomes 255, and its model keeps it.
"""

import io
import math
import sys
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from shardline.core.images.opening import damage_explained, load_pixels

SENSOR_WHITE_LEVELS = tuple(2.0**bits - 1 for bits in (8, 10, 12, 14, 16))
_LARGEST_SCALED_FLOAT = 128  # brighter floats are taken for a sensor's counts

# Pillow keeps only the high bytes of 16-bit colour. Told the opposite byte order, it keeps the low ones.
_OPPOSITE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_GREY_WITH_ALPHA = "LA;16B"
_LOW_BYTE_LAYOUTS = {
    f"{channels};16{order}": f"{channels};16{opposite}"
    for channels in ("RGB", "RGBA", "RGBX")
    for order, opposite in _OPPOSITE_ORDER.items()
}
_LOW_BYTE_LAYOUTS[_GREY_WITH_ALPHA] = "ARGB"  # the second of its four bytes lands in red


def is_deep_grey(image: Image.Image) -> bool:
    """Whether it is grey, in integers of more than 8 bits or in floats."""
    return image.mode.startswith(("I", "F"))


def is_deep_colour(image: Image.Image) -> bool:
    """Whether it is a PNG or a TIFF with several channels of 16 bits. That shows only until it is loaded."""
    return image.format in ("PNG", "TIFF") and _layout(image) in _LOW_BYTE_LAYOUTS


def own_white_level(image: Image.Image) -> float | None:
    """The white level that this image needs at least, or None if it has 8 bits."""
    if not is_deep_grey(image) and not is_deep_colour(image):
        return None
    with damage_explained():
        values, _ = _values_and_alpha(image)
    return white_level_for(values)


def white_level_for(values: np.ndarray) -> float:
    """The top of the smallest usual range that holds all the values."""
    peak = float(_finite(values).max())
    if values.dtype.kind == "f" and peak <= _LARGEST_SCALED_FLOAT:
        return 2.0 ** math.ceil(math.log2(max(peak, 1)))
    return next((level for level in SENSOR_WHITE_LEVELS if peak <= level), peak)


def to_eight_bits(image: Image.Image, white_level: float | None) -> Image.Image:
    """Pillow's own conversion clips at 255. Without a white level, the image's own is used."""
    values, alpha = _values_and_alpha(image)
    result = Image.fromarray(scaled_to_eight_bits(values, white_level or white_level_for(values)))
    if alpha:
        result.putalpha(alpha)
    return result


def scaled_to_eight_bits(values: np.ndarray, white_level: float) -> np.ndarray:
    scaled = _finite(values)
    scaled *= 255 / white_level
    return scaled.clip(max=255).round().astype(np.uint8)


def _finite(values: np.ndarray) -> np.ndarray:
    """A float32 copy, with black for what is negative or not a number."""
    return np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0).clip(min=0)


def _values_and_alpha(image: Image.Image) -> tuple[np.ndarray, Image.Image | None]:
    if is_deep_grey(image):
        load_pixels(image)
        return np.asarray(image), None
    layout = _layout(image)
    high = _decoded_as(image, layout)
    low = _decoded_as(image, _LOW_BYTE_LAYOUTS[layout])
    colours = 0 if layout == _GREY_WITH_ALPHA else slice(3)
    values = np.asarray(high)[..., colours].astype(np.uint16) * 256 + np.asarray(low)[..., colours]
    return values, high.getchannel("A") if high.mode == "RGBA" else None


def _layout(image: Image.Image) -> str:
    """How the file stores a pixel: Pillow's "raw mode". It is empty once the image is loaded."""
    tiles = getattr(image, "tile", None)
    if not tiles:
        return ""
    arguments = tiles[0].args
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _decoded_as(image: Any, layout: str) -> Image.Image:
    """Decode a copy of an image that is not loaded yet, as if its file had this layout."""
    image.fp.seek(0)
    copy: ImageFile.ImageFile = type(image)(io.BytesIO(image.fp.read()))
    copy.seek(image.tell())
    copy.tile = [
        tile._replace(args=layout if isinstance(tile.args, str) else (layout, *tile.args[1:])) for tile in image.tile
    ]
    load_pixels(copy)
    return copy
