import io
import struct
import zlib

import numpy as np
import pytest
from labelled_data import encoded, exif, picture
from PIL import Image

from shardline.vision.images import UnreadableImage, decode_upright, for_tensorflow

COLOUR = picture(0)
GREY = COLOUR.convert("L")
TURNED = COLOUR.transpose(Image.Transpose.ROTATE_90)


def deep(scale, dtype):
    return Image.fromarray((np.asarray(GREY, float) * scale).astype(dtype))


CASES = {
    "cmyk": (encoded(COLOUR.convert("CMYK"), quality=95), COLOUR),
    "alpha": (encoded(COLOUR.convert("RGBA"), "PNG"), COLOUR),
    "palette": (encoded(COLOUR.quantize(), "PNG"), COLOUR),
    "gif": (encoded(COLOUR, "GIF"), COLOUR),
    "bmp": (encoded(COLOUR, "BMP"), COLOUR),
    "grey and alpha": (encoded(GREY.convert("LA"), "PNG"), GREY),
    "16 bits": (encoded(deep(257, np.uint16), "PNG"), GREY),
    "12 of 16 bits": (encoded(deep(16, np.uint16), "TIFF"), GREY),
    "float": (encoded(deep(1 / 255, np.float32), "TIFF"), GREY),
    "mpo": (encoded(TURNED, "MPO", save_all=True, append_images=[GREY], quality=95, exif=exif(6)), COLOUR),
    **{f"turned {kind}": (encoded(TURNED, kind, exif=exif(6)), COLOUR) for kind in ("JPEG", "PNG", "WEBP", "TIFF")},
}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_picture_becomes_upright_rgb(case):
    content, expected = CASES[case]
    converted = Image.open(io.BytesIO(for_tensorflow(content)))
    assert (converted.format, dict(converted.getexif())) == ("JPEG", {})
    for image in (decode_upright(content), converted):
        assert (image.mode, image.size) == ("RGB", expected.size)
        assert np.abs(np.asarray(image, int) - np.asarray(expected.convert("RGB"))).mean() < 8


def test_plain_pictures_are_passed_on_untouched():
    for content in (encoded(COLOUR), encoded(GREY), encoded(COLOUR, "PNG")):
        assert for_tensorflow(content) is content


def test_transparent_areas_are_white():
    image = Image.new("RGBA", (2, 1))
    image.putpixel((1, 0), (9, 9, 9, 255))
    assert np.asarray(decode_upright(encoded(image, "PNG"))).tolist() == [[[255] * 3, [9] * 3]]


def test_a_draft_is_at_least_as_large_as_asked_once_upright():
    assert decode_upright(encoded(picture(0, (800, 400)), exif=exif(6)), at_least=(200, 100)).size == (100, 200)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [17_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = encoded(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    with pytest.raises(UnreadableImage, match="limit"):
        decode_upright(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
