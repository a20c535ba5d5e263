"""Decoding and resizing with Pillow. Every stage that reads an original picture reads it here."""

import io

from PIL import Image, ImageOps

Size = tuple[int, int]  # height, width
JPEG_QUALITY = 95


def decode_upright(encoded: bytes, at_least: Size | None = None) -> Image.Image:
    """The picture in 8-bit RGB as a viewer shows it. `at_least` lets a JPEG decode at a fraction of its size."""
    image: Image.Image = Image.open(io.BytesIO(encoded))
    if at_least:
        height, width = at_least
        turned = image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
        image.draft("RGB", (height, width) if turned else (width, height))
    return ImageOps.exif_transpose(image).convert("RGB")


def encode_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def for_tensorflow(encoded: bytes) -> bytes:
    """Bytes that TensorFlow decodes to the upright picture: the same bytes wherever that already holds."""
    image = Image.open(io.BytesIO(encoded))
    if image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L") and image.getexif().get(0x0112, 1) == 1:
        return encoded
    return encode_jpeg(decode_upright(encoded))
