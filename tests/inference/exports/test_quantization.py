"""Small graphs with the traits that make int8 hard, run in ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from shardline.inference.exports.graphs import as_model
from shardline.inference.exports.quantization import in_float16, in_int8
from shardline.inference.runtimes.extras import import_onnxruntime

WIDTH = 32


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def two_layers(op, weights, bias):
    """The layer under test, and a last one that passes its result on."""
    identity = np.eye(WIDTH, dtype=np.float32).reshape(weights.shape)
    nodes = [
        helper.make_node(op, ["pixels", "weights", "bias"], ["hidden"], "first"),
        helper.make_node(op, ["hidden", "identity"], ["logits"], "last"),
    ]
    values = {"weights": weights, "bias": bias, "identity": identity}
    constants = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in values.items()]
    [source, result] = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("pixels", "logits"))
    return helper.make_graph(nodes, "layers", [source], [result], constants)


def run(graph, pixels):
    session = import_onnxruntime().InferenceSession(as_model(graph).SerializeToString())
    return session.run(None, {"pixels": pixels})[0]


def error_of(changed, graph, pixels):
    exact = run(graph, pixels)
    return np.abs(run(changed, pixels) - exact).mean() / exact.std()


def int8_weights(graph):
    return [constant for constant in graph.initializer if constant.data_type == TensorProto.INT8 and constant.dims[1:]]


@pytest.mark.parametrize("as_convolutions", [False, True])
def test_a_product_survives_a_channel_of_outliers(as_convolutions):
    sizes = np.ones(WIDTH, np.float32)
    sizes[3] = 300
    graph = two_layers("Gemm", random(WIDTH, WIDTH) / sizes[:, None], random(WIDTH))
    images = [random(50, WIDTH, seed=seed) * sizes for seed in range(1, 10)]
    quantized = in_int8(graph, images[1:], as_convolutions)
    assert len(int8_weights(quantized)) == 1
    assert error_of(quantized, graph, images[0]) < 0.03


def test_a_product_whose_outliers_are_tokens_stays_in_float():
    graph = two_layers("Gemm", random(WIDTH, WIDTH), random(WIDTH))
    images = [random(50, WIDTH, seed=seed) for seed in range(1, 10)]
    for tokens in images:
        tokens[0] *= 300
    assert not int8_weights(in_int8(graph, images, False))


def test_the_largest_products_do_not_saturate():
    weights = np.ones([WIDTH, WIDTH, 1, 1]) * random(WIDTH, 1, 1, 1)
    graph = two_layers("Conv", weights, np.zeros(WIDTH))
    image = np.broadcast_to(np.linspace(0, 1, 64, dtype=np.float32).reshape(8, 8), [1, WIDTH, 8, 8]).copy()
    quantized = in_int8(graph, [image], False)
    [stored] = int8_weights(quantized)
    assert 2 * 255 * int(np.abs(numpy_helper.to_array(stored)).max()) <= np.iinfo(np.int16).max
    assert error_of(quantized, graph, image) < 0.02


def test_a_channel_without_weights_keeps_its_bias():
    weights = random(WIDTH, WIDTH, 1, 1)
    weights[0] = 0
    graph = two_layers("Conv", weights, np.full(WIDTH, 5))
    image = random(1, WIDTH, 8, 8)
    quantized = in_int8(graph, [image], False)
    assert int8_weights(quantized)
    np.testing.assert_allclose(run(quantized, image)[0, 0], 5, atol=0.2)


def test_a_first_stages_boxes_stay_in_float_although_a_second_stage_reads_them():
    graph = two_layers("Conv", random(WIDTH, WIDTH, 1, 1) / WIDTH, np.zeros(WIDTH))
    image = random(1, WIDTH, 8, 8)
    assert int8_weights(in_int8(graph, [image], False))
    graph.node.insert(1, helper.make_node("Exp", ["hidden"], ["boxes"], "decode"))
    graph.node[2].input[0] = "boxes"
    assert not int8_weights(in_int8(graph, [image], False))


def test_float16_halves_the_weights():
    graph = two_layers("Gemm", random(WIDTH, WIDTH), random(WIDTH))
    halved = in_float16(graph)
    assert halved.ByteSize() < 0.55 * graph.ByteSize()
    assert error_of(halved, graph, random(50, WIDTH)) < 0.001
