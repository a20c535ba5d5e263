"""Convert a TensorFlow function to an ONNX graph."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from shardline.inference.exports.graphs import OPSET, as_model, rename
from shardline.inference.exports.suppression import combined_suppression
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.inference.runtimes.onnx import PROVIDERS, session_options
from shardline.models.networks.network import Tensors
from shardline.models.runtime import silenced, tf

with silenced():
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
    from tf2onnx import tfonnx, utils
    from tf2onnx.graph_matcher import GraphMatcher, OpTypePattern

Specs = Mapping[str, tf.TensorSpec]


class Traced(NamedTuple):
    graph: onnx.GraphProto
    outputs: Specs


def trace(function: Callable[[Tensors], Tensors], inputs: Specs, scope: str, rewriters: Sequence[Any] = ()) -> Traced:
    """The graph's inputs and outputs are named by the dictionaries' keys. Its other names begin with `scope`."""
    concrete = tf.function(function, autograph=False).get_concrete_function(dict(inputs))
    outputs = tf.nest.map_structure(tf.TensorSpec.from_tensor, concrete.structured_outputs)
    # TensorFlow flattens a dictionary in the order of its keys, and lists the variables after the arguments.
    input_names = {tensor.name: name for tensor, name in zip(concrete.inputs, sorted(inputs), strict=False)}
    output_names = {tensor.name: name for tensor, name in zip(concrete.outputs, sorted(outputs), strict=True)}
    with silenced():
        # tf2onnx's own loader also runs Grappler, whose regrouping of products hides layer normalisation.
        frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False, aggressive_inlining=True)
        converted = tfonnx.process_tf_graph(
            frozen.graph,
            opset=OPSET,
            input_names=list(input_names),
            output_names=list(output_names),
            custom_op_handlers={op: (handler, []) for op, handler in HANDLERS.items()},
            custom_rewriter=[_uint8_products, *rewriters],
        )
    graph = _simplified(converted.make_graph(scope, scope))
    rename(graph, scope, input_names | output_names)
    return Traced(graph, outputs)


def _simplified(graph: onnx.GraphProto) -> onnx.GraphProto:
    """With constants and batch normalisation folded, and without needless transposes. Only standard ops remain.

    tf2onnx's own optimiser would copy all weights for each of its many passes.
    """
    onnxruntime = import_onnxruntime()
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "simplified.onnx"))
        onnxruntime.InferenceSession(as_model(graph).SerializeToString(), options, providers=PROVIDERS)
        return onnx.load(options.optimized_model_filepath).graph


# The handlers below spell three ops so that runtimes recognise GELU and layer normalisation, and run each as one op.


def _erfc(graph: Any, node: Any, *_: Any) -> None:
    """erfc(x) is 1 + erf(-x). GELU's x is a negated value times a constant."""
    [argument] = node.inputs
    if argument.type == "Mul" and argument.inputs[0].type == "Neg" and argument.inputs[1].is_const():
        divisor = _constant(graph, 1 / argument.inputs[1].get_tensor_value())
        negated = graph.make_node("Div", [argument.inputs[0].input[0], divisor])
    else:
        negated = graph.make_node("Neg", node.input)
    node.type = "Add"
    graph.replace_inputs(node, [graph.make_node("Erf", negated.output).output[0], _constant(graph, 1)])


def _square(graph: Any, node: Any, *_: Any) -> None:
    node.type = "Pow"
    graph.replace_inputs(node, [node.input[0], _constant(graph, 2)])


def _rsqrt(graph: Any, node: Any, *_: Any) -> None:
    """A product with the reciprocal of a root becomes a division by the root."""
    root = graph.make_node("Sqrt", node.input).output[0]
    for consumer in graph.find_output_consumers(node.output[0]):
        if consumer.type == "Mul" and consumer.input[1] == node.output[0]:
            consumer.type = "RealDiv"
            graph.replace_inputs(consumer, [consumer.input[0], root])
    node.type = "Reciprocal"
    graph.replace_inputs(node, [root])


def hard_sigmoids(graph: Any, nodes: list[Any]) -> list[Any]:
    """A rewriter that makes one op of relu6(x + 3) / 6, also where hard swish multiplies before it divides."""
    shifted = OpTypePattern("Add|AddV2", inputs=[OpTypePattern("*", "x"), OpTypePattern("Const", "three")])
    clipped = OpTypePattern("Relu6", "clipped", [shifted])
    for scaled in (clipped, OpTypePattern("Mul", inputs=["*", clipped])):
        pattern = OpTypePattern("Mul", "result", [scaled, OpTypePattern("Const", "sixth")])
        for match in list(GraphMatcher(pattern).match_ops(nodes)):
            constants = [match.get_op(name).get_tensor_value() for name in ("three", "sixth")]
            if constants == [3, np.float32(1 / 6)]:
                gate, result = match.get_op("clipped"), match.get_op("result")
                gate.type = "HardSigmoid"
                gate.skip_conversion = True
                gate.set_attr("alpha", 1 / 6)
                graph.replace_inputs(gate, [match.get_tensor("x")])
                graph.replace_all_inputs(result.output[0], result.input[0])
    return nodes


def _uint8_products(graph: Any, nodes: list[Any]) -> list[Any]:
    """A rewriter for a product of uint8 matrices that is divided and rounded back to uint8."""
    sums = OpTypePattern("Cast", inputs=[OpTypePattern("BatchMatMulV3", "product")])
    divided = OpTypePattern("RealDiv", inputs=[sums, OpTypePattern("Const", "divisor")])
    pattern = OpTypePattern("Cast", "result", [OpTypePattern("Round", inputs=[divided])])
    for match in list(GraphMatcher(pattern).match_ops(nodes)):
        first, second = match.get_op("product").input
        one, zero = _constant(graph, 1), _constant(graph, 0, np.uint8)
        divisor = _constant(graph, match.get_op("divisor").get_tensor_value())
        [old] = match.get_op("result").output
        inputs = [first, one, zero, second, one, zero, divisor, zero]  # each has a scale and a zero point
        new = graph.make_node("QLinearMatMul", inputs, shapes=[graph.get_shape(old)], dtypes=[graph.get_dtype(old)])
        graph.replace_all_inputs(old, new.output[0])
    return list(graph.get_nodes())


def _constant(graph: Any, value: float, dtype: Any = np.float32) -> str:
    return str(graph.make_const(utils.make_name("constant"), np.array(value, dtype)).output[0])


HANDLERS = {"Erfc": _erfc, "Square": _square, "Rsqrt": _rsqrt, "CombinedNonMaxSuppression": combined_suppression}
