"""A file that a client sends to the SavedModel gives the pixels that training saw."""

import struct

import numpy as np
import pytest
from labelled_data import encoded, exif, sample_image
from odd_images import PNG_END_BYTES, deep_png
from PIL import ExifTags, Image, PngImagePlugin

from shardline.core.images import decode_pixels
from shardline.models.graph.decoding import decode
from shardline.models.runtime import tf

COLOUR = sample_image(0)
FADE = Image.linear_gradient("L").resize(COLOUR.size)
FADING = Image.merge("RGBA", [*COLOUR.split(), FADE])
TWELVE_BITS = np.asarray(COLOUR, np.uint16) * 16
DEEP_FADE = np.asarray(FADE, np.uint16) * 257

FILES = {
    "jpeg": encoded(COLOUR),
    "progressive jpeg": encoded(COLOUR, progressive=True),
    "grey jpeg": encoded(COLOUR.convert("L")),
    "cmyk jpeg": encoded(COLOUR.convert("CMYK")),
    "png": encoded(COLOUR, "PNG"),
    "one bit": encoded(COLOUR.convert("1"), "PNG"),
    "palette": encoded(COLOUR.quantize(), "PNG"),
    "palette of four bits": encoded(COLOUR.quantize(16), "PNG"),
    "palette of two bits with alpha": encoded(FADING.quantize(4), "PNG"),
    "alpha": encoded(FADING, "PNG"),
    "grey and alpha": encoded(FADING.convert("LA"), "PNG"),
    "alpha of zeros": encoded(Image.merge("RGBA", [*COLOUR.split(), Image.new("L", COLOUR.size)]), "PNG"),
    "palette with alpha": encoded(FADING.quantize(), "PNG"),
    "one transparent colour": encoded(COLOUR, "PNG", transparency=COLOUR.getpixel((0, 0))),
    "deep grey": deep_png(TWELVE_BITS[..., :1]),
    "dark deep grey": deep_png(TWELVE_BITS[..., :1] // 5),
    "deep grey and alpha": deep_png(np.dstack([TWELVE_BITS[..., 0], DEEP_FADE])),
    "deep colour": deep_png(TWELVE_BITS),
    "deep colour and alpha": deep_png(np.dstack([TWELVE_BITS, DEEP_FADE])),
    "brighter than white": deep_png(TWELVE_BITS * 16),
    "bmp": encoded(COLOUR, "BMP"),
    "gif": encoded(COLOUR, "GIF"),
}


@pytest.mark.parametrize("white_level", [None, 4095.0])
@pytest.mark.parametrize("case", FILES)
def test_the_graph_decodes_as_pillow_does(case, white_level):
    served = decode(tf.constant(FILES[case]), white_level).numpy()
    assert np.abs(served.astype(int) - decode_pixels(FILES[case], white_level)).max() <= 1


KINDS = ["JPEG", "PNG", "WEBP"]
SMALL = Image.fromarray(np.random.default_rng(0).integers(256, size=(8, 16, 3), dtype=np.uint8))
in_graph = tf.function(lambda file: decode(file, None), [tf.TensorSpec([], tf.string)], autograph=False)


def camera_exif(orientation, byte_order="<"):
    tags = Image.Exif()
    tags.endian = byte_order
    tags.update({ExifTags.Base.Make: "A maker", ExifTags.Base.Software: "Firmware 1.0"})
    if orientation is not None:
        tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def is_turned_sideways(file):
    """Also asserts that the graph gives the pixels that training saw."""
    served = in_graph(file).numpy()
    np.testing.assert_allclose(served.astype(int), decode_pixels(file, None), atol=1)
    return served.shape[:2] == SMALL.size


def app_segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("kind", KINDS)
def test_every_orientation_is_applied(kind, byte_order):
    files = [encoded(SMALL, kind, lossless=True, exif=camera_exif(value, byte_order)) for value in range(10)]
    assert [value for value, file in enumerate(files) if is_turned_sideways(file)] == [5, 6, 7, 8]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_damaged_exif_is_no_error(kind):
    whole = camera_exif(6)
    cut_off = [whole[:end] for end in range(6, len(whole))]
    no_byte_order = whole[:6] + b"??" + whole[8:]
    no_directory = whole[:10] + 4 * b"\xff" + whole[14:]
    files = [encoded(SMALL, kind, lossless=True, exif=damaged) for damaged in (no_byte_order, no_directory, *cut_off)]
    turned = list(map(is_turned_sideways, files))
    assert turned[:3] == [False, False, False]
    assert turned[-1]  # it lacks only the end of a later entry


@pytest.mark.parametrize("xmp", ['<x tiff:Orientation="6"/>', "<tiff:Orientation>8</tiff:Orientation>"])
@pytest.mark.parametrize("kind", KINDS)
def test_xmp_counts_where_exif_says_nothing(kind, xmp):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp)
    options = {"lossless": True, "xmp": xmp.encode(), "pnginfo": chunks}
    files = [encoded(SMALL, kind, exif=tags, **options) for tags in (b"", camera_exif(None), camera_exif(1))]
    assert list(map(is_turned_sideways, files)) == [True, True, False]


def test_only_the_jpegs_own_exif_counts_wherever_it_stands():
    plain = encoded(SMALL)
    other_picture = encoded(SMALL, exif=exif(6))
    assert not is_turned_sideways(plain + other_picture)
    assert not is_turned_sideways(plain[:2] + app_segment(0xED, other_picture) + plain[2:])
    before = 3 * app_segment(0xE4, bytes(65_000)) + app_segment(0xE1, b"other") + b"\xff\xff"
    assert is_turned_sideways(plain[:2] + before + app_segment(0xE1, camera_exif(6)) + plain[2:])


def test_a_pngs_exif_may_follow_its_pixels():
    file = encoded(SMALL, "PNG", exif=exif(6))
    start, end = file.index(b"eXIf") - 4, file.index(b"IDAT") - 4
    assert is_turned_sideways(file[:start] + file[end:-PNG_END_BYTES] + file[start:end] + file[-PNG_END_BYTES:])
