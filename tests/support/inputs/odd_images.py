"""Image files that Pillow cannot write: deep colour, HEIC, and files with faults that viewers forgive."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
from labelled_data import encoded

PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
PNG_END_BYTES = 12


def deep_png(values):
    """A 16-bit PNG of an H×W×C array."""
    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, PNG_COLOUR_TYPES[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def forgivable_faults(image):
    """Files of this image that Pillow reads and TensorFlow refuses."""
    png = encoded(image, "PNG")
    bad_checksum = bytearray(png)
    bad_checksum[-PNG_END_BYTES - 1] ^= 0xFF
    return {
        "no-end.png": png[:-PNG_END_BYTES],
        "bad-checksum.png": bytes(bad_checksum),
        "zero-padded.jpg": encoded(image, quality=95)[:-2] + bytes(512),
    }


def heic(image, bits=8, others=(), **options):
    """`others` are stored before the primary image."""
    file = pillow_heif.HeifFile()
    for other in others:
        file.add_from_pillow(other)
    if bits == 8:
        file.add_from_pillow(image)
    else:
        file.add_frombytes(f"{image.mode};16", image.size, (np.asarray(image, np.uint16) * 257).tobytes())
    buffer = io.BytesIO()
    file.save(buffer, quality=95, chroma=444, primary_index=len(others), **options)
    return buffer.getvalue()
