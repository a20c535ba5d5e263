"""TensorFlow's `combined_non_max_suppression` in ONNX.

tf2onnx's own form needs an EyeLike of the batch's size and a CumSum of integers, and TensorRT has neither. Here the
scores that survive go back to their places, so that every later tensor has a fixed shape.
"""

from typing import Any

import numpy as np
from onnx import TensorProto
from tf2onnx import utils


def combined_suppression(graph: Any, node: Any, *_: Any) -> None:
    """A handler for tf2onnx. All classes share their boxes, and none needs clipping."""
    boxes, scores, _per_class, _total, iou, least_score = node.input
    _batch, candidates, classes = graph.get_shape(scores)
    per_class, most = (limit.get_tensor_value() for limit in node.inputs[2:4])

    def add(op: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is no tensor's name becomes a constant."""
        names = [value if isinstance(value, str) else constant(value) for value in inputs]
        return str(graph.make_node(op, names, attributes).output[0])

    def constant(value: Any) -> str:
        return str(graph.make_const(utils.make_name("constant"), np.asarray(value)).output[0])

    boxes = add("Squeeze", boxes, [2])
    scores = add("Transpose", scores, perm=[0, 2, 1])
    places = add("NonMaxSuppression", boxes, scores, [per_class], iou, least_score)
    survivors = add("ScatterND", add("Mul", scores, np.float32(0)), places, add("GatherND", scores, places))
    survivors = add("Reshape", survivors, [-1, classes * candidates])
    if most > classes * candidates:
        survivors = add("Pad", survivors, [0, 0, 0, most - classes * candidates])
    best_scores, best = graph.make_node("TopK", [survivors, constant([most])], output_count=2).output

    is_filled = add("Cast", add("Greater", best_scores, np.float32(0)), to=TensorProto.FLOAT)
    best_boxes = add("GatherND", boxes, add("Unsqueeze", add("Mod", best, candidates), [2]), batch_dims=1)
    results = [
        add("Mul", best_boxes, add("Unsqueeze", is_filled, [2])),
        best_scores,
        add("Mul", add("Cast", add("Div", best, candidates), to=TensorProto.FLOAT), is_filled),
        add("Cast", add("ReduceSum", is_filled, [1], keepdims=0), to=TensorProto.INT32),
    ]
    for old, new in zip(node.output, results, strict=True):
        graph.copy_shape(old, new)
        graph.replace_all_inputs(old, new)
    graph.remove_node(node.name)
