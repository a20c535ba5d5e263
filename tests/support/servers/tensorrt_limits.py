"""What TensorRT 10 documents of its ONNX parser, in docs/operators.md of onnx/onnx-tensorrt. It needs a GPU to run."""

import onnx
from onnx import TensorProto, helper, numpy_helper

FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
NUMBERS = FLOATS | {TensorProto.INT32, TensorProto.INT64}
ANY = NUMBERS | {TensorProto.BOOL}
LARGEST_K = 3839
# The ops that exports may use, by the types that their first input may have. Look up any other before you add it.
_OPS = [
    (ANY | {TensorProto.UINT8}, "Cast"),
    (ANY, "Concat ConstantOfShape Expand Flatten Gather GatherElements GatherND Identity OneHot Reshape Shape Size"),
    (ANY, "Slice Split Squeeze Tile Transpose Unsqueeze Where"),
    (NUMBERS, "Abs Add ArgMax Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Pad Pow Range"),
    (NUMBERS, "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu ScatterND Sub Sum TopK"),
    (FLOATS, "AveragePool BatchNormalization Ceil Clip Conv Erf Exp Floor Gemm GlobalAveragePool HardSigmoid"),
    (FLOATS, "HardSwish LayerNormalization Log MatMul MaxPool NonMaxSuppression Reciprocal Resize Round Sigmoid"),
    (FLOATS, "Softmax Sqrt Tanh"),
    ({TensorProto.BOOL}, "And Not Or"),
]
TYPES_BY_OP = {op: types for types, ops in _OPS for op in ops.split()}


def tensorrt_refusals(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    constants = {constant.name: constant for constant in graph.initializer}
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    types |= {name: constant.data_type for name, constant in constants.items()}
    refusals = [f"{name} is of type {kind}" for name, kind in types.items() if kind not in ANY and name != "image"]
    for node in graph.node:
        op = node.op_type
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if types[node.input[0]] not in TYPES_BY_OP.get(op, ()):
            refusals.append(f"{node.name} takes the type {types[node.input[0]]}")
        has_fixed_axes_or_k = op.startswith("Reduce") or op in ("Squeeze", "Unsqueeze", "OneHot", "TopK")
        if has_fixed_axes_or_k and not constants.keys() >= set(node.input[1:2]):
            refusals.append(f"{node.name} has a second input that is no constant")
        elif op == "TopK" and numpy_helper.to_array(constants[node.input[1]]).item() > LARGEST_K:
            refusals.append(f"{node.name} keeps too many")
        if attributes.get("antialias") or attributes.get("reduction", b"none") != b"none":
            refusals.append(f"{node.name} has the attributes {attributes}")
    return refusals
