import io
import struct
import zlib

import numpy as np
import pytest
from labelled_data import encoded, exif, sample_image
from odd_images import deep_png, forgivable_faults
from PIL import Image

from shardline.core.images import MAX_SIDE, UnreadableImage, decode_upright, for_tensorflow, pixels_of

COLOUR = sample_image(0)
GREY = COLOUR.convert("L")
TURNED = COLOUR.transpose(Image.Transpose.ROTATE_90)


def rescaled_grey(scale, dtype):
    return Image.fromarray((np.asarray(GREY, float) * scale).astype(dtype))


# A file's content, and the image that it should decode to.
CASES = {
    "cmyk": (encoded(COLOUR.convert("CMYK"), quality=95), COLOUR),
    "alpha": (encoded(COLOUR.convert("RGBA"), "PNG"), COLOUR),
    "palette": (encoded(COLOUR.quantize(), "PNG"), COLOUR),
    "gif": (encoded(COLOUR, "GIF"), COLOUR),
    "bmp": (encoded(COLOUR, "BMP"), COLOUR),
    "grey and alpha": (encoded(GREY.convert("LA"), "PNG"), GREY),
    "16 bits": (encoded(rescaled_grey(257, np.uint16), "PNG"), GREY),
    "12 of 16 bits": (encoded(rescaled_grey(16, np.uint16), "TIFF"), GREY),
    "float": (encoded(rescaled_grey(1 / 255, np.float32), "TIFF"), GREY),
    "mpo": (encoded(TURNED, "MPO", save_all=True, append_images=[GREY], quality=95, exif=exif(6)), COLOUR),
    **{f"turned {kind}": (encoded(TURNED, kind, exif=exif(6)), COLOUR) for kind in ("JPEG", "PNG", "WEBP", "TIFF")},
}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_image_becomes_upright_rgb(case):
    content, expected = CASES[case]
    converted = Image.open(io.BytesIO(for_tensorflow(content)))
    assert converted.format == "JPEG"
    assert dict(converted.getexif()) == {}
    for image in (decode_upright(content), converted):
        assert image.mode == "RGB"
        assert image.size == expected.size
        error = np.asarray(image, int) - np.asarray(expected.convert("RGB"))
        assert np.abs(error).mean() < 8


def test_plain_images_are_passed_on_untouched():
    for content in (encoded(COLOUR), encoded(GREY), encoded(COLOUR, "PNG")):
        assert for_tensorflow(content) is content


@pytest.mark.parametrize("name", forgivable_faults(COLOUR))
def test_a_file_that_tensorflow_would_refuse_is_encoded_again(name):
    assert for_tensorflow(forgivable_faults(COLOUR)[name]).endswith(b"\xff\xd9")


def test_deep_colour_is_encoded_at_its_white_level():
    content = for_tensorflow(deep_png(np.full((8, 8, 3), 900)), 4095)
    assert decode_upright(content).getpixel((0, 0)) == (56, 56, 56)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "TIFF"])
def test_pillows_own_limit_neither_applies_nor_changes(kind, monkeypatch):
    content = encoded(COLOUR, kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode_upright(content).size == COLOUR.size
    assert Image.MAX_IMAGE_PIXELS == 10


def test_transparent_areas_are_white():
    image = Image.new("RGBA", (2, 1))
    image.putpixel((1, 0), (9, 9, 9, 255))
    assert np.asarray(decode_upright(encoded(image, "PNG"))).tolist() == [[[255] * 3, [9] * 3]]


def test_a_draft_is_at_least_as_large_as_asked_once_upright():
    sideways = encoded(sample_image(0, (800, 400)), exif=exif(6))
    assert decode_upright(sideways, at_least=(200, 100)).size == (100, 200)


@pytest.mark.parametrize("size", [(17_000, 17_000), (100_000, 100_000), (60_000_000, 1), (1, MAX_SIDE + 1)], ids=str)
def test_too_many_pixels_or_too_long_a_side_are_refused_from_the_header(size):
    content = encoded(GREY, "PNG")
    # The header chunk is bytes 12 to 29 of a PNG, and its checksum follows.
    header = b"IHDR" + struct.pack(">II", *size) + content[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    with pytest.raises(UnreadableImage, match="limit"):
        decode_upright(content[:12] + header + checksum + content[33:])


def test_an_open_image_has_the_same_limit():
    assert pixels_of(Image.new("L", (MAX_SIDE, 1)), None).shape == (1, MAX_SIDE, 3)
    with pytest.raises(UnreadableImage, match="limit for a side"):
        pixels_of(Image.new("L", (MAX_SIDE + 1, 1)), None)


def test_a_small_tiff_may_not_ask_for_the_memory_of_a_huge_tile():
    def tiff(tile_side):
        tile = zlib.compress(bytes(256 * 256))
        tags = {256: 16, 257: 16, 258: 8, 259: 8, 262: 1, 322: tile_side, 323: tile_side, 324: 8, 325: len(tile)}
        directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        return b"II*\0" + struct.pack("<I", 8 + len(tile)) + tile + struct.pack("<H", len(tags)) + directory + bytes(4)

    assert decode_upright(tiff(256)).size == (16, 16)
    with pytest.raises(UnreadableImage, match="tiles are far larger"):
        decode_upright(tiff(8000))
    with pytest.raises(UnreadableImage, match="limit"):  # Pillow refuses this one itself
        decode_upright(tiff(46_000))
