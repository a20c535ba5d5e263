"""Decode and encode images with Pillow. Every stage that reads an original image reads it here.

`models/graph/preprocessing.py` describes the whole way from a file to the network's input.
"""

import io

import numpy as np
from PIL import Image

from shardline.core.images.depth import is_deep_colour, is_deep_grey, to_eight_bits
from shardline.core.images.gamut import to_srgb
from shardline.core.images.opening import (
    MAX_PIXELS,
    MAX_SIDE,
    UnreadableImage,
    check_size,
    damage_explained,
    load_pixels,
    open_image,
)

__all__ = ["MAX_PIXELS", "MAX_SIDE", "UnreadableImage", "check_size", "open_image"]

Size = tuple[int, int]  # height, width
GREY = 118  # fills the canvas around an image; it is close to zero once scaled for the network
JPEG_QUALITY = 95
ORIENTATION_TAG = 0x0112
FIRST_SIDEWAYS = 5  # from this orientation on, height and width change places
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".mpo",
    ".png",
    ".bmp",
    ".gif",
    ".webp",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
    ".heic",
    ".heif",
    ".hif",
    ".avif",
)

_LONGEST_JPEG_SIDE = 65_500
_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_PNG_END = b"IEND\xaeB`\x82"
_UPRIGHT = 1
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8, that is still to be applied. From 5 on, height and width change places."""
    if image.format == "TIFF":  # Pillow turns these itself
        return _UPRIGHT
    try:
        orientation = image.getexif().get(ORIENTATION_TAG)
    except MemoryError:
        raise
    except Exception:  # viewers ignore damaged EXIF too
        return _UPRIGHT
    return int(orientation) if orientation in _TO_UPRIGHT else _UPRIGHT


def decode_upright(encoded: bytes, at_least: Size | None = None, white_level: float | None = None) -> Image.Image:
    """The image in 8-bit RGB, as a viewer shows it.

    `at_least` lets a JPEG decode at a fraction of its size. `white_level` is the value that stands for white if the
    image has more than 8 bits: that of its data set, or of the model that it is for.
    """
    return load_upright(open_image(encoded), at_least, white_level)


def decode_pixels(encoded: bytes, white_level: float | None) -> np.ndarray:
    """`decode_upright` at full size, as a model takes it: uint8 of shape H×W×3."""
    return np.asarray(decode_upright(encoded, white_level=white_level))


def load_upright(image: Image.Image, at_least: Size | None = None, white_level: float | None = None) -> Image.Image:
    """`decode_upright` for an open image. The result may be that very image, with its metadata cleared."""
    upright = _upright_rgb(image, at_least, white_level)
    # So that nothing saved from it is turned a second time. Pillow cannot read a WebP again without its timestamp.
    upright.info = {name: value for name, value in upright.info.items() if name == "timestamp"}
    return upright


def pixels_of(image: Image.Image, white_level: float | None) -> np.ndarray:
    """`decode_pixels` for someone else's image, which keeps its metadata."""
    check_size(image.height, image.width)
    return np.asarray(_upright_rgb(image, None, white_level))


def _upright_rgb(image: Image.Image, at_least: Size | None, white_level: float | None) -> Image.Image:
    with damage_explained():
        if at_least and image.format in ("JPEG", "MPO"):
            _allow_smaller_decoding(image, at_least)
        rgb = _to_rgb(image, white_level)
        if image.format in ("HEIF", "AVIF"):
            rgb = to_srgb(rgb, image.info)
        orientation = orientation_of(image)
        if orientation == _UPRIGHT:
            return rgb
        return rgb.transpose(_TO_UPRIGHT[orientation])


def _allow_smaller_decoding(jpeg: Image.Image, at_least: Size) -> None:
    """`at_least` is upright, while Pillow wants the width and height of the image as it is stored."""
    height, width = at_least
    if orientation_of(jpeg) >= FIRST_SIDEWAYS:
        height, width = width, height
    jpeg.draft("RGB", (width, height))


def _to_rgb(image: Image.Image, white_level: float | None) -> Image.Image:
    # Without a white level, Pillow's high bytes are what a model has seen of 16-bit colour.
    if is_deep_grey(image) or (white_level and is_deep_colour(image)):
        image = to_eight_bits(image, white_level)
    load_pixels(image)
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        if rgba.getchannel("A").getbbox():  # an alpha channel of zeros was never filled in
            background = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(background, rgba).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def encode_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    # Colour stays at full resolution. Halved in a small image, it would make training images unlike served ones.
    image.save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()


def for_tensorflow(encoded: bytes, white_level: float | None = None) -> bytes:
    """Bytes that TensorFlow decodes to the upright image. A file for which that already holds is left as it is."""
    image = open_image(encoded)
    plain_colours = image.mode in ("RGB", "L") and not image.has_transparency_data
    is_plain = plain_colours and not is_deep_colour(image) and _is_well_formed(image.format, encoded)
    if is_plain and orientation_of(open_image(encoded)) == _UPRIGHT:  # asking may load the image
        return encoded
    upright = load_upright(image, white_level=white_level)
    if max(upright.size) <= _LONGEST_JPEG_SIDE:
        return encode_jpeg(upright)
    buffer = io.BytesIO()
    upright.save(buffer, "PNG")
    return buffer.getvalue()


def _is_well_formed(image_format: str | None, encoded: bytes) -> bool:
    """Whether it is a JPEG or a PNG without the faults that Pillow forgives and TensorFlow does not."""
    if image_format == "JPEG":
        return encoded.rfind(_JPEG_END) > encoded.rfind(_JPEG_SCAN)
    if image_format != "PNG":
        return False
    try:
        open_image(encoded).verify()  # every chunk's checksum, up to the closing chunk
    except (OSError, SyntaxError):
        return False
    return encoded.endswith(_PNG_END)
