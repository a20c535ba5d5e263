import io

import cv2
import numpy as np
import pytest
from labelled_data import encoded
from odd_images import deep_png
from PIL import Image

from shardline.core.images import decode_pixels, open_image, pixels_of
from shardline.core.images.depth import own_white_level, white_level_for

VALUES = np.random.default_rng(0).integers(0, 4096, (6, 8, 3)).astype(np.uint16)
GREY = VALUES[..., :1]
OPAQUE = np.full_like(GREY, 65535)


def colour_tiff(compression):
    _, content = cv2.imencode(".tiff", VALUES[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, compression])
    return content.tobytes()


FILES = {
    "grey png": (deep_png(GREY), GREY),
    "grey and alpha png": (deep_png(np.dstack([GREY, OPAQUE])), GREY),
    "colour png": (deep_png(VALUES), VALUES),
    "colour and alpha png": (deep_png(np.dstack([VALUES, OPAQUE])), VALUES),
    "grey tiff": (encoded(Image.fromarray(GREY[..., 0]), "TIFF"), GREY),
    "colour tiff": (colour_tiff(cv2.IMWRITE_TIFF_COMPRESSION_NONE), VALUES),
    "compressed colour tiff": (colour_tiff(cv2.IMWRITE_TIFF_COMPRESSION_LZW), VALUES),
}


@pytest.mark.parametrize("case", FILES)
def test_twelve_bits_are_scaled_by_the_white_level(case):
    content, values = FILES[case]
    assert own_white_level(open_image(content)) == 4095
    expected = np.round(values / 4095 * 255)
    assert (decode_pixels(content, 4095) == expected).all()
    assert (pixels_of(Image.open(io.BytesIO(content)), 4095) == expected).all()


def test_a_brighter_pixel_changes_no_other_and_is_clipped():
    dark, bright = (decode_pixels(deep_png(np.array([[[900], [peak]]])), 4095)[0, :, 0] for peak in (900, 9000))
    assert dark.tolist() == [56, 56]
    assert bright.tolist() == [56, 255]


def test_without_a_white_level_grey_goes_by_its_own_and_colour_by_its_high_bytes():
    assert decode_pixels(deep_png(np.full((1, 1, 1), 900)), None).tolist() == [[[224] * 3]]
    assert decode_pixels(deep_png(np.full((1, 1, 3), 900)), None).tolist() == [[[3] * 3]]


def test_eight_bits_have_no_white_level_and_ignore_one():
    content = encoded(Image.new("RGB", (1, 1), (10, 20, 30)), "PNG")
    assert own_white_level(open_image(content)) is None
    assert decode_pixels(content, 4095).tolist() == [[[10, 20, 30]]]


@pytest.mark.parametrize(
    ("peak", "level"),
    [(0, 255), (1023, 1023), (1024, 4095), (70_000, 70_000), (0.2, 1), (1.2, 2), (200.0, 255), (np.nan, 1)],
)
def test_the_white_level_is_the_smallest_usual_one(peak, level):
    assert white_level_for(np.array([0, peak])) == level
