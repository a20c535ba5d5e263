"""`images.orientation_of` in TensorFlow's ops. None of them fails on damaged metadata: the image is then not turned."""

from typing import NamedTuple

import numpy as np

from shardline.core.images import FIRST_SIDEWAYS, ORIENTATION_TAG
from shardline.models.runtime import tf

MOST_JPEG_SEGMENTS = 1000
EXIF_PREFIX = b"Exif\0\0"
APP1 = 0xE1  # the JPEG segment for EXIF and XMP
START_OF_SCAN = 0xDA

# EXIF is a TIFF file. Each entry of its directory has a tag, a type, a count, and the values or their place.
LITTLE_ENDIAN = b"II*\0"
BIG_ENDIAN = b"MM\0*"
ENTRY_BYTES = 12
VALUE_BYTES = (0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0)  # by type; an unknown one has none
SHORT_TYPES = (3, 8)
LONG_TYPES = (4, 9)

# By orientation: whether the rows and the columns, as they are stored, are in reverse order.
REVERSED = [(value in (3, 4, 6, 7), value in (2, 3, 7, 8)) for value in range(9)]


class Metadata(NamedTuple):
    """Two strings, which are empty if the file has no such part."""

    exif: tf.Tensor
    xmp: tf.Tensor  # with any other bytes around it


def jpeg_metadata(encoded: tf.Tensor) -> Metadata:
    """It goes from segment to segment, since a thumbnail or a second picture in the file has metadata of its own."""
    size = tf.strings.length(encoded)

    def read_segment(start: tf.Tensor, exif: tf.Tensor, xmp: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        lead, marker, high, low = tf.unstack(_bytes(tf.strings.substr(encoded, start, 4), 4), 4)
        is_segment = tf.equal(lead, 0xFF) & (marker > 0) & (marker < 0xFF)  # decoders pass over anything else
        length = high * 256 + low
        content = tf.strings.substr(encoded, start + 4, tf.where(is_segment & tf.equal(marker, APP1), length - 2, 0))
        is_exif = starts_with(content, EXIF_PREFIX)
        step = tf.where(is_segment, tf.where(tf.equal(marker, START_OF_SCAN), size, length + 2), 1)
        return start + step, tf.where(is_exif, exif + content, exif), tf.where(is_exif, xmp, xmp + content)

    _, exif, xmp = tf.while_loop(
        lambda start, *_: start + 4 < size, read_segment, (2, b"", b""), maximum_iterations=MOST_JPEG_SEGMENTS
    )
    return Metadata(exif, xmp)


def png_metadata(encoded: tf.Tensor) -> Metadata:
    """A search is faster than a loop over thousands of chunks. A chunk's length stands before its name."""
    before, after = _split(encoded, b"eXIf")
    length = tf.reduce_sum(_bytes(tf.strings.substr(before, -3, 3), 3) * [65536, 256, 1])
    return Metadata(tf.strings.substr(after, 0, length), encoded)


def webp_metadata(encoded: tf.Tensor) -> Metadata:
    """A chunk's length stands after its name."""
    _, after = _split(encoded, b"EXIF")
    length = tf.reduce_sum(_bytes(after, 3) * [1, 256, 65536])
    return Metadata(_without_start(tf.strings.substr(after, 0, length + 4), 4), encoded)


def upright(image: tf.Tensor, metadata: Metadata) -> tf.Tensor:
    orientation = _orientation(metadata)

    def turned() -> tf.Tensor:
        flipped = tf.reverse(image, tf.where(tf.gather(REVERSED, orientation))[:, 0])
        return tf.transpose(flipped, tf.where(orientation >= FIRST_SIDEWAYS, [1, 0, 2], [0, 1, 2]))

    return tf.cond(orientation > 1, turned, lambda: image)


def starts_with(encoded: tf.Tensor, start: bytes) -> tf.Tensor:
    return tf.equal(tf.strings.substr(encoded, 0, len(start)), start)


def _orientation(metadata: Metadata) -> tf.Tensor:
    """1 to 8, or 0 for none. XMP counts where EXIF is missing, or has no such entry."""
    tiff = _without_start(metadata.exif, tf.where(starts_with(metadata.exif, EXIF_PREFIX), len(EXIF_PREFIX), 0))
    is_big_endian = starts_with(tiff, BIG_ENDIAN)
    is_sound = is_big_endian | starts_with(tiff, LITTLE_ENDIAN) | tf.equal(tiff, b"")
    stated = tf.concat([_exif_orientations(tiff, is_big_endian), [_xmp_orientation(metadata.xmp)]], axis=0)[0]
    return tf.cast(tf.where(is_sound & (stated <= 8), stated, 0), tf.int32)


def _exif_orientations(tiff: tf.Tensor, is_big_endian: tf.Tensor) -> tf.Tensor:
    """The value of each orientation entry. Like Pillow, it reads none of a directory that is cut off."""
    values = tf.cast(tf.io.decode_raw(tiff + b"\0", tf.uint8), tf.int64)
    size = tf.size(values, tf.int64) - 1

    def number(places: tf.Tensor, length: int) -> tf.Tensor:
        weights = 256 ** np.arange(length)
        digits = tf.where(is_big_endian, np.arange(length)[::-1], np.arange(length))
        return tf.reduce_sum(tf.gather(values, tf.minimum(places[..., None] + digits, size)) * weights, axis=-1)

    directory = number(np.array(4), 4)
    entries = directory + 2 + ENTRY_BYTES * tf.range(number(directory, 2))
    tags, types, shorts = tf.unstack(number(entries + np.array([[0], [2], [8]]), 2), 3)
    counts, longs = tf.unstack(number(entries + np.array([[4], [8]]), 4), 2)
    lengths = counts * tf.gather(np.array(VALUE_BYTES), tf.minimum(types, len(VALUE_BYTES) - 1))
    is_read = tf.reduce_all(entries + ENTRY_BYTES <= size) & (lengths > 0) & (lengths <= 4)
    stated = tf.where(_is_in(types, SHORT_TYPES), shorts, tf.where(_is_in(types, LONG_TYPES), longs, 0))
    return tf.gather_nd(stated, tf.where(is_read & tf.equal(tags, ORIENTATION_TAG)))


def _xmp_orientation(xmp: tf.Tensor) -> tf.Tensor:
    """It is an attribute or an element."""
    _, after = _split(xmp, b"tiff:Orientation")
    forms = [[f'="{value}', f">{value}<"] for value in range(9)]
    return tf.reduce_sum(tf.where(tf.equal(tf.strings.substr(after, 0, 3), forms)), axis=0)[0]


def _split(encoded: tf.Tensor, name: bytes) -> tuple[tf.Tensor, tf.Tensor]:
    """What comes before and after the first `name`. Without one, nothing comes after."""
    before, after = tf.unstack(tf.raw_ops.StringSplitV2(input=[encoded + name], sep=name, maxsplit=1).values, 2)
    return before, after


def _without_start(encoded: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(encoded, tf.minimum(length, tf.strings.length(encoded)), -1)


def _bytes(encoded: tf.Tensor, count: int) -> tf.Tensor:
    """The first ones, as numbers. Missing ones are zero."""
    return tf.cast(tf.io.decode_raw(encoded, tf.uint8, fixed_length=count), tf.int32)


def _is_in(values: tf.Tensor, pair: tuple[int, int]) -> tf.Tensor:
    return tf.equal(values, pair[0]) | tf.equal(values, pair[1])
