"""A file that a client sends to the SavedModel gives the pixels that training saw."""

import numpy as np
import pytest
from labelled_data import encoded, sample_image
from odd_images import deep_png
from PIL import Image

from shardline.vision.images import decode_pixels
from shardline.vision.runtime import tf
from shardline.vision.serving.graph.decoding import decode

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
