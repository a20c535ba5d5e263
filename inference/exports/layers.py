"""Find the layers of an ONNX graph that are worth quantising."""

from collections import defaultdict

import numpy as np
import onnx
from onnx import helper, numpy_helper

COLOURS = 3
WITH_WEIGHTS = ("Conv", "Gemm", "MatMul")
PLAIN_GEMM = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}
RECTIFIERS = ("Relu", "Clip")  # runtimes apply them as a part of the op before
READOUTS = ("Exp", "Sigmoid", "Shape")  # a layer that feeds others only through these counts as a last one
REARRANGEMENTS = ("MaxPool", "Transpose", "Reshape", "Tile")  # they make no new values


class Layers:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.constants = {constant.name: numpy_helper.to_array(constant) for constant in graph.initializer}
        self._readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)

        # The last layers give the scores and the boxes. They are small, and eight bits are too few for their results.
        hidden = []
        feeds_a_layer: set[str] = set()
        for node in reversed(graph.node):
            has_weights = node.op_type in WITH_WEIGHTS and node.input[1] in self.constants
            is_hidden = node.op_type not in READOUTS and not feeds_a_layer.isdisjoint(node.output)
            if has_weights and is_hidden:
                hidden.append(node)
            if has_weights or is_hidden:
                feeds_a_layer.update(node.input)

        # The first convolutions, on the colours, keep the exact pixels.
        self.convolutions = {
            node.name: node for node in hidden if node.op_type == "Conv" and self.weights(node).shape[1] != COLOURS
        }
        self.products: dict[str, list[onnx.NodeProto]] = defaultdict(list)  # by the activations that they share
        for node in hidden:
            if self._is_plain_product(node):
                self.products[node.input[0]].append(node)
        self.sums = self._sums_of_maps(graph)

    def _is_plain_product(self, node: onnx.NodeProto) -> bool:
        """Rows times a matrix, plus perhaps a bias for each column."""
        if node.op_type == "Conv" or self.weights(node).ndim != 2:
            return False
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        columns = self.weights(node).shape[1:]
        has_plain_bias = all(np.shape(self.constants.get(name, 0)) == columns for name in node.input[2:])
        return has_plain_bias and attributes.items() <= PLAIN_GEMM.items()

    def weights(self, node: onnx.NodeProto) -> np.ndarray:
        return self.constants[node.input[1]]

    def result(self, node: onnx.NodeProto) -> str:
        """Its output, after the rectifier if one follows."""
        readers = self._readers[node.output[0]]
        if len(readers) == 1 and readers[0].op_type in RECTIFIERS:
            return readers[0].output[0]
        return node.output[0]

    def _sums_of_maps(self, graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
        """The shortcuts between convolutions. Those of a transformer carry its outliers, and are not among them."""
        sums = {}
        maps = set()
        for node in graph.node:
            if node.name in self.convolutions:
                maps.update([node.input[0], self.result(node)])
            elif node.op_type in REARRANGEMENTS and node.input[0] in maps:
                maps.add(node.output[0])
            elif node.op_type == "Add" and maps.issuperset(node.input):
                sums[node.name] = node
                maps.add(self.result(node))
        return sums

    def channel_axes(self) -> dict[str, int]:
        """The tensors whose ranges are needed."""
        axes = {self.result(node): 1 for node in self.sums.values()}
        for node in self.convolutions.values():
            axes[node.input[0]] = 1
            axes[self.result(node)] = 1
        return axes | dict.fromkeys(self.products, -1)
