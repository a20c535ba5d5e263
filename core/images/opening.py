"""Read an image's header. Pillow's settings belong to the host program, so the limits here are Shardline's own."""

import io
import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import ExifTags, Image

from shardline.core.images.heif import parse_heif_header

MAX_PIXELS = 256_000_000  # phones take photos of 200 million
MAX_SIDE = 100_000  # resizing takes memory by the longer side, however thin the image is

# Only these decoders and HEIF's run, whatever a file is called: some of Pillow's others start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_SIGNATURE_BYTES = 16
_LARGEST_USUAL_TIFF_TILE = 4096 * 4096
NO_MEMORY = "there was not enough memory to decode it"
_TOO_MANY_PIXELS = f"it has more than the limit of {MAX_PIXELS:,} pixels"
_DECODER_FAILED = "it is cut off or damaged"
_NOT_THIS_FORMAT = (SyntaxError, IndexError, TypeError, struct.error)  # as Pillow's parsers say it
_limit_lock = threading.RLock()


class UnreadableImage(ValueError):
    """The bytes are not a whole image, or the image is past a limit.

    The message gives the cause. It becomes part of a finding, and so of artifact keys: do not reword it.
    """


def open_image(encoded: bytes) -> Image.Image:
    """The image, with only its header read."""
    if not encoded:
        raise UnreadableImage("the file is empty")
    try:
        image = _parse_header_of_any_size(encoded)
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_MANY_PIXELS) from None
    except Exception as error:  # Pillow's parsers raise many types on damaged files
        raise _unreadable(error) from None
    if image is None:
        raise UnreadableImage("it is not a JPEG, PNG, BMP, GIF, WebP, TIFF or PPM picture")
    check_size(image.height, image.width)
    if _tiff_tile_pixels(image) > max(_LARGEST_USUAL_TIFF_TILE, 2 * image.width * image.height):
        raise UnreadableImage("its TIFF tiles are far larger than the image")
    return image


def _tiff_tile_pixels(image: Image.Image) -> int:
    """The decoder fills a whole tile, whatever the size of the image."""
    tags = getattr(image, "tag_v2", {})
    sides = [tags.get(tag) for tag in (ExifTags.Base.TileWidth, ExifTags.Base.TileLength)]
    return math.prod(side if isinstance(side, int) else 0 for side in sides)


def check_size(height: int, width: int) -> None:
    """The limits of any image, whether it comes as a file or as pixels."""
    if height * width > MAX_PIXELS:
        raise UnreadableImage(_TOO_MANY_PIXELS)
    if max(height, width) > MAX_SIDE:
        raise UnreadableImage(f"it has {width:,}×{height:,} pixels, and the limit for a side is {MAX_SIDE:,}")


@contextmanager
def damage_explained() -> Iterator[None]:
    """Pillow's decoders raise many types of error on a damaged file. They become `UnreadableImage`."""
    try:
        yield
    except Exception as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> UnreadableImage:
    if isinstance(error, MemoryError) or "memory" in str(error).lower():  # the codecs only say so in words
        return UnreadableImage(NO_MEMORY)
    return UnreadableImage(f"{_DECODER_FAILED} ({error})")


def is_fault_of_the_file(fault: str) -> bool:
    """Whether the message of an `UnreadableImage` is sure to be the same on every machine and at every time.

    A codec that runs out of memory often reports only a broken stream. Of their reasons, only a cut-off file is sure.
    """
    if fault.startswith(_DECODER_FAILED):
        return "truncated" in fault.lower()
    return fault != NO_MEMORY


def load_pixels(image: Image.Image) -> None:
    """`image.load`, also for a TIFF that has more pixels than Pillow allows. The others check only their header."""
    if image.format == "TIFF" and _exceeds_pillows_limit(image):
        with _own_limit():
            image.load()
    else:
        image.load()


def _exceeds_pillows_limit(image: Image.Image) -> bool:
    with _limit_lock:  # while another thread holds it, the limit is not the host's
        limit = Image.MAX_IMAGE_PIXELS
    return limit is not None and image.width * image.height > limit


def _parse_header_of_any_size(encoded: bytes) -> Image.Image | None:
    try:
        return _parse_header(encoded)
    except Image.DecompressionBombError:  # the parsers of GIF and WebP apply Pillow's limit themselves
        with _own_limit():
            return _parse_header(encoded)


def _parse_header(encoded: bytes) -> Image.Image | None:
    """`Image.open` without its limit, which is below the size of a phone's photo. None for an unknown format."""
    if heif := parse_heif_header(encoded):
        return heif
    Image.preinit()
    for name in _FORMATS:
        if name not in Image.OPEN:
            Image.init()
        parse, accepts = Image.OPEN[name]
        if accepts and not accepts(encoded[:_SIGNATURE_BYTES]):
            continue
        try:
            return parse(io.BytesIO(encoded), "")
        except _NOT_THIS_FORMAT:
            continue
    return None


@contextmanager
def _own_limit() -> Iterator[None]:
    """Pillow has no limit for one call. So its global one is raised, for one image at a time, and put back."""
    with _limit_lock:
        hosts_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = hosts_limit
