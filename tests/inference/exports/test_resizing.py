from functools import cache

import numpy as np
import pytest

from shardline.inference.exports.conversion import IMAGE
from shardline.inference.exports.graphs import as_model
from shardline.inference.exports.resizing import resize_onto_canvas
from shardline.inference.exports.tracing import trace
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.models.graph.preprocessing import on_canvas, resized
from shardline.models.runtime import tf

CANVAS = (48, 64)


@cache
def session_for(dtype):
    def resize(inputs):
        return {"canvas": resize_onto_canvas(tf.cast(inputs["image"], dtype), inputs["extent"], CANVAS)}

    graph = trace(resize, {**IMAGE, "extent": tf.TensorSpec([2], tf.int32)}, "resize").graph
    return import_onnxruntime().InferenceSession(as_model(graph).SerializeToString())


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
@pytest.mark.parametrize(
    ("dtype", "most", "mean"), [(tf.float32, 1, 0.01), (tf.uint8, 2, 0.4)], ids=["float32", "uint8"]
)
def test_it_gives_the_saved_models_pixels(shape, extent, dtype, most, mean):
    images = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    expected = [on_canvas(resized(image, tf.constant(extent)), CANVAS) for image in images]
    [canvas] = session_for(dtype).run(None, {"image": images, "extent": np.int32(extent)})
    differences = np.abs(canvas - np.transpose(expected, [0, 3, 1, 2]))
    assert differences.max() <= most  # a value that ends in a half may be rounded either way
    assert differences.mean() < mean


def test_uint8_keeps_a_plain_image_as_it_is():
    white = np.full([1, 719, 1283, 3], 255, np.uint8)
    [canvas] = session_for(tf.uint8).run(None, {"image": white, "extent": np.int32(CANVAS)})
    assert (canvas == 255).all()
