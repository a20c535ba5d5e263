import numpy as np
import pytest

from shardline.inference.exports.resizing import resize_onto_canvas
from shardline.models.graph.preprocessing import on_canvas, resized
from shardline.models.runtime import tf

CANVAS = (48, 64)


@pytest.mark.parametrize(
    ("shape", "extent"),
    [
        ((720, 1280), (36, 64)),
        ((48, 64), (48, 64)),
        ((7, 5), (48, 33)),
        ((1, 1), (48, 48)),
        ((3, 2000), (1, 64)),
        ((100, 31), (17, 64)),
    ],
    ids=str,
)
def test_it_gives_the_saved_models_pixels(shape, extent):
    images = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    expected = [on_canvas(resized(image, tf.constant(extent)), CANVAS) for image in images]
    expected = np.transpose(expected, [0, 3, 1, 2])
    differences = np.abs(resize_onto_canvas(tf.constant(images, tf.float32), tf.constant(extent), CANVAS) - expected)
    assert differences.max() <= 1  # a value that ends in a half may be rounded either way
    assert differences.mean() < 0.01
