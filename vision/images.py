"""Decode and encode images with Pillow. Every stage that reads an original image reads it here.

`vision/serving/preprocessing.py` describes the whole way from a file to the network's input.
"""

import io
import warnings

import numpy as np
from PIL import Image, UnidentifiedImageError

from shardline.core.data.sources import Source, read_source

Size = tuple[int, int]  # height, width
GREY = 118  # fills the canvas around an image; it is close to zero once scaled for the network
JPEG_QUALITY = 95
MAX_PIXELS = 256_000_000  # phones take photos of 200 million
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
)

# Only these decoders run, whatever a file is called: some of Pillow's others start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_LONGEST_JPEG_SIDE = 65_500
_SENSOR_BITS = (8, 10, 12, 14, 16)
_ORIENTATION_TAG = 0x0112
_UPRIGHT = 1
_FIRST_SIDEWAYS = 5  # from this orientation on, height and width change places
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # refused in open_image instead
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # damaged metadata beside sound pixels


class UnreadableImage(ValueError):
    """The bytes are not a whole image.

    The message gives the cause. It becomes part of a finding, and so of artifact keys: do not reword it.
    """


def open_image(encoded: bytes) -> Image.Image:
    """The image, with only its header read."""
    if not encoded:
        raise UnreadableImage("the file is empty")
    too_large = f"it has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        image = Image.open(io.BytesIO(encoded), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise UnreadableImage(too_large) from None
    except UnidentifiedImageError:
        raise UnreadableImage("it is not a JPEG, PNG, BMP, GIF, WebP, TIFF or PPM picture") from None
    except Exception as error:  # Pillow's parsers raise many types on damaged files
        raise UnreadableImage(f"it is cut off or damaged ({error})") from None
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(too_large)
    return image


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8, that is still to be applied. From 5 on, height and width change places."""
    if image.format == "TIFF":  # Pillow turns these itself
        return _UPRIGHT
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # viewers ignore damaged EXIF too
        return _UPRIGHT
    return int(orientation) if orientation in _TO_UPRIGHT else _UPRIGHT


def decode_upright(encoded: bytes, at_least: Size | None = None) -> Image.Image:
    """The image in 8-bit RGB, as a viewer shows it. `at_least` lets a JPEG decode at a fraction of its size."""
    return load_upright(open_image(encoded), at_least)


def load_upright(image: Image.Image, at_least: Size | None = None) -> Image.Image:
    """`decode_upright` for an image from `open_image`."""
    try:
        if at_least and image.format in ("JPEG", "MPO"):
            _allow_smaller_decoding(image, at_least)
        image.load()
        orientation = orientation_of(image)
        rgb = _to_rgb(image)
    except Exception as error:
        raise UnreadableImage(f"it is cut off or damaged ({error})") from None
    if orientation != _UPRIGHT:
        rgb = rgb.transpose(_TO_UPRIGHT[orientation])
    rgb.info = {}  # so that nothing saved from it is turned a second time
    return rgb


def _allow_smaller_decoding(jpeg: Image.Image, at_least: Size) -> None:
    """`at_least` is upright, while Pillow wants the width and height of the image as it is stored."""
    height, width = at_least
    if orientation_of(jpeg) >= _FIRST_SIDEWAYS:
        height, width = width, height
    jpeg.draft("RGB", (width, height))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # grey, in integers of more than 8 bits or in floats
        return _to_eight_bits(np.asarray(image)).convert("RGB")
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        if rgba.getchannel("A").getbbox():  # an alpha channel of zeros was never filled in
            background = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(background, rgba).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(pixels: np.ndarray) -> Image.Image:
    """Pillow's own conversion clips at 255. Sensors fill 10, 12 or 14 of the 16 bits, so scale by the bits in use."""
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0).clip(min=0)
    white = _white_level(float(values.max()), is_float=pixels.dtype.kind == "f")
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def _white_level(peak: float, is_float: bool) -> float:
    """The value that stands for white in an image whose brightest pixel is `peak`."""
    if is_float and peak <= 1:
        return 1.0
    for bits in _SENSOR_BITS:
        if peak < 2**bits:
            return 2.0**bits - 1
    return peak


def encode_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    # Colour stays at full resolution. Halved in a small image, it would make training images unlike served ones.
    image.save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()


def for_tensorflow(encoded: bytes) -> bytes:
    """Bytes that TensorFlow decodes to the upright image. A file for which that already holds is left as it is."""
    image = open_image(encoded)
    plain_colours = image.mode in ("RGB", "L") and not image.has_transparency_data
    if plain_colours and image.format in ("JPEG", "PNG") and orientation_of(image) == _UPRIGHT:
        return encoded
    upright = load_upright(image)
    if max(upright.size) <= _LONGEST_JPEG_SIDE:
        return encode_jpeg(upright)
    buffer = io.BytesIO()
    upright.save(buffer, "PNG")
    return buffer.getvalue()


def read_for_tensorflow(source: Source) -> bytes:
    """`for_tensorflow` of an example's original file."""
    return for_tensorflow(read_source(source))
