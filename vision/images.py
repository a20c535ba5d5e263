"""Decoding and resizing with Pillow. Every stage that reads an original picture reads it here."""

import io
import warnings

import numpy as np
from PIL import Image, UnidentifiedImageError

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
_ORIENTATION_TAG = 0x0112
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
    """The bytes are not a whole picture. The message gives the cause."""


def open_image(encoded: bytes) -> Image.Image:
    """The picture with only its header read."""
    too_large = f"it has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        image = Image.open(io.BytesIO(encoded), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise UnreadableImage(too_large) from None
    except UnidentifiedImageError:
        cause = "it is not a JPEG, PNG, BMP, GIF, WebP, TIFF or PPM picture" if encoded else "the file is empty"
        raise UnreadableImage(cause) from None
    except Exception as error:  # Pillow's parsers raise many types on damaged files
        raise UnreadableImage(f"it is cut off or damaged ({error})") from None
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(too_large)
    return image


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8, that is still to be applied. From 5 on, height and width change places."""
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # viewers ignore damaged EXIF too
        return 1
    return int(orientation) if orientation in _TO_UPRIGHT else 1


def load_upright(image: Image.Image, at_least: Size | None = None) -> Image.Image:
    """`decode_upright` for a picture from `open_image`."""
    try:
        if at_least and image.format in ("JPEG", "MPO"):
            image.draft("RGB", at_least if orientation_of(image) >= 5 else at_least[::-1])
        image.load()
        orientation, rgb = orientation_of(image), _to_rgb(image)
    except Exception as error:
        raise UnreadableImage(f"it is cut off or damaged ({error})") from None
    if orientation != 1:
        rgb = rgb.transpose(_TO_UPRIGHT[orientation])
    rgb.info = {}  # so that nothing saved from it is turned a second time
    return rgb


def decode_upright(encoded: bytes, at_least: Size | None = None) -> Image.Image:
    """The picture in 8-bit RGB as a viewer shows it. `at_least` lets a JPEG decode at a fraction of its size."""
    return load_upright(open_image(encoded), at_least)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return _to_eight_bits(np.asarray(image)).convert("RGB")
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        if rgba.getchannel("A").getbbox():  # an alpha channel of zeros was never filled in
            return Image.alpha_composite(Image.new("RGBA", image.size, "white"), rgba).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(pixels: np.ndarray) -> Image.Image:
    """Pillow's own conversion clips at 255. Sensors fill 10, 12 or 14 of the 16 bits, so scale by the bits in use."""
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0).clip(min=0)
    peak = float(values.max())
    if pixels.dtype.kind == "f" and peak <= 1:
        white = 1.0
    else:
        white = next((2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits), peak)
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def encode_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    # Colour at full resolution: halved in a small picture, it makes training pictures unlike those that are served.
    image.save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()


def for_tensorflow(encoded: bytes) -> bytes:
    """Bytes that TensorFlow decodes to the upright picture: the same bytes wherever that already holds."""
    image = open_image(encoded)
    plain = image.mode in ("RGB", "L") and not image.has_transparency_data
    if plain and image.format in ("JPEG", "PNG") and orientation_of(image) == 1:
        return encoded
    upright = load_upright(image)
    if max(upright.size) <= 65_500:  # the longest side that a JPEG can have
        return encode_jpeg(upright)
    buffer = io.BytesIO()
    upright.save(buffer, "PNG")
    return buffer.getvalue()
