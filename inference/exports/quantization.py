"""Store a network's convolutions and matrix products in float16, or run them in int8.

int8 is in ONNX's QDQ form: pairs of QuantizeLinear and DequantizeLinear mark what a runtime may compute in
integers. ONNX Runtime and OpenVINO both read it, which is why neither's own quantiser is used.
"""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from shardline.inference.exports.calibration import observe
from shardline.inference.exports.eight_bits import (
    LEAST_STORED,
    Grid,
    Observed,
    best_smoothing,
    grid_for,
    quantize_weights,
    rounding_error,
    stored_weights,
)
from shardline.inference.exports.layers import REARRANGEMENTS, WITH_WEIGHTS, Layers

MOST_ERROR = 0.07  # a layer that would lose more stays in float32
LARGEST_BIAS = 2**30  # in int32. A channel with hardly any weights needs a coarser scale to hold its bias


def in_int8(graph: onnx.GraphProto, inputs: Iterable[np.ndarray], products_as_convolutions: bool) -> onnx.GraphProto:
    """`inputs` are the images from which the activations' ranges are learned."""
    layers = Layers(graph)
    observed = observe(graph, layers.channel_axes(), inputs)
    writer = _Writer(layers, observed, products_as_convolutions)
    for node in graph.node:
        writer.write(node)
    used = {name for node in writer.nodes for name in node.input}
    constants = [constant for constant in (*graph.initializer, *writer.constants) if constant.name in used]
    return helper.make_graph(writer.nodes, graph.name, graph.input, graph.output, constants)


def in_float16(graph: onnx.GraphProto) -> onnx.GraphProto:
    """The layers' weights are stored in half the space. A runtime widens them as it loads the file."""
    weights = {node.input[1] for node in graph.node if node.op_type in WITH_WEIGHTS}
    casts = []
    constants = []
    for constant in graph.initializer:
        values = numpy_helper.to_array(constant)
        if constant.name in weights and np.abs(values).max() <= np.finfo(np.float16).max:
            halved = numpy_helper.from_array(values.astype(np.float16), f"{constant.name}/float16")
            casts.append(helper.make_node("Cast", [halved.name], [constant.name], to=onnx.TensorProto.FLOAT))
            constants.append(halved)
        else:
            constants.append(constant)
    return helper.make_graph([*casts, *graph.node], graph.name, graph.input, graph.output, constants)


def with_int8_weights(graph: onnx.GraphProto) -> onnx.GraphProto:
    """A runtime widens them once, as it loads the file. With DequantizeLinear it would do so for each image.

    They are divided, since OpenVINO keeps weights that are multiplied in int8, and then miscomputes on several streams.
    """
    output_axes = {node.input[1]: int(node.op_type != "Conv") for node in graph.node if node.op_type in WITH_WEIGHTS}
    nodes = []
    constants = []
    for constant in graph.initializer:
        name = constant.name
        weights = numpy_helper.to_array(constant)
        if name not in output_axes or weights.size < LEAST_STORED:
            constants.append(constant)
            continue
        values, scales = stored_weights(weights, output_axes[name])
        divisors = 1 / scales.reshape(-1, *[1] * (weights.ndim - 1 - output_axes[name]))
        constants.append(numpy_helper.from_array(values, f"{name}/int8"))
        constants.append(numpy_helper.from_array(divisors, f"{name}/divisors"))
        nodes.append(helper.make_node("Cast", [f"{name}/int8"], [f"{name}/steps"], to=onnx.TensorProto.FLOAT))
        nodes.append(helper.make_node("Div", [f"{name}/steps", f"{name}/divisors"], [name]))
    return helper.make_graph([*nodes, *graph.node], graph.name, graph.input, graph.output, constants)


class _Writer:
    """Copies a graph node by node, and adds the quantisation."""

    def __init__(self, layers: Layers, observed: dict[str, Observed], products_as_convolutions: bool) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._layers = layers
        self._observed = observed
        self._products_as_convolutions = products_as_convolutions
        self._grids: dict[str, Grid] = {}  # of the feature maps that are rounded as soon as they are made
        self._rounded: dict[str, str] = {}  # from their names to those of their rounded values
        self._convolutions = self._choose_convolutions()
        self._divisors = self._choose_products()
        self._smoothed: dict[tuple[str, bool], str] = {}  # products of the same activations share their rounding

    def _choose_convolutions(self) -> set[str]:
        chosen = set()
        for node in self._layers.convolutions.values():
            maps = (node.input[0], self._layers.result(node))
            if all(rounding_error(self._observed[name]) <= MOST_ERROR for name in maps):
                chosen.add(node.name)
                self._grids.update({name: grid_for(self._observed[name]) for name in maps})
        for node in self._layers.sums.values():
            result = self._layers.result(node)
            if rounding_error(self._observed[result]) <= MOST_ERROR:
                self._grids[result] = grid_for(self._observed[result])
        return chosen

    def _choose_products(self) -> dict[str, np.ndarray]:
        divisors = {}
        for name, nodes in self._layers.products.items():
            weights = np.hstack([self._layers.weights(node) for node in nodes])
            smoothing = best_smoothing(self._observed[name], weights)
            if smoothing.error <= MOST_ERROR:
                divisors[name] = smoothing.divisors
        return divisors

    def write(self, original: onnx.NodeProto) -> None:
        node = copy.deepcopy(original)
        node.input[:] = [self._rounded.get(name, name) for name in original.input]
        source = original.input[0] if original.input else ""
        if node.name in self._convolutions:
            node.input[1:] = self._parameters(node, self._layers.weights(node), 0, self._grids[source])
            self.nodes.append(node)
        elif source in self._divisors and original in self._layers.products[source]:
            self._write_product(node, source)
        else:
            self.nodes.append(node)
        if node.op_type in REARRANGEMENTS and source in self._rounded:
            self._grids[node.output[0]] = self._grids[source]
        for name in node.output:
            if name in self._grids:
                self._rounded[name] = self._round(name, self._grids[name])

    def _write_product(self, node: onnx.NodeProto, source: str) -> None:
        """Only its inputs are rounded. The result stays in float32."""
        divisors = self._divisors[source]
        grid = grid_for(self._observed[source].divided(divisors))
        weights = self._layers.weights(node) * divisors[:, None]
        as_convolution = self._products_as_convolutions and node.op_type == "Gemm"
        if (source, as_convolution) not in self._smoothed:
            rows = self._add("Mul", node.input[0], self._constant(1 / divisors, np.float32))
            if as_convolution:
                cells = self._add("Reshape", rows, self._constant([1, 1, -1, len(weights)], np.int64))
                rows = self._add("Transpose", cells, perm=[0, 3, 1, 2])
            self._smoothed[source, as_convolution] = self._round(rows, grid)
        rows = self._smoothed[source, as_convolution]

        if as_convolution:
            maps = self._add("Conv", rows, *self._parameters(node, weights.T[..., None, None], 0, grid))
            cells = self._add("Transpose", maps, perm=[0, 2, 3, 1])
            shape = self._constant([-1, weights.shape[1]], np.int64)
            self.nodes.append(helper.make_node("Reshape", [cells, shape], node.output, node.name))
        else:
            node.input[:] = [rows, *self._parameters(node, weights, 1, grid)]
            self.nodes.append(node)

    def _parameters(self, node: onnx.NodeProto, weights: np.ndarray, output_axis: int, input_grid: Grid) -> list[str]:
        """The layer's weights, and its bias if it has one, in integers."""
        biases = [self._layers.constants[name] for name in node.input[2:]]
        least_scales = np.abs(biases).max(axis=0, initial=0) / input_grid.scale / LARGEST_BIAS
        values, scales = quantize_weights(weights, output_axis, least_scales)
        names = [self._dequantized(values, scales, output_axis)]
        for bias in biases:
            bias_scales = scales * np.float32(input_grid.scale)
            names.append(self._dequantized(np.round(bias / bias_scales).astype(np.int32), bias_scales, axis=0))
        return names

    def _round(self, name: str, grid: Grid) -> str:
        scale = self._constant(grid.scale, np.float32)
        zero_point = self._constant(grid.zero_point, np.uint8)
        return self._add("DequantizeLinear", self._add("QuantizeLinear", name, scale, zero_point), scale, zero_point)

    def _dequantized(self, values: np.ndarray, scales: np.ndarray, axis: int) -> str:
        zero_points = self._constant(np.zeros(len(scales)), values.dtype)
        stored = self._constant(values, values.dtype)
        return self._add("DequantizeLinear", stored, self._constant(scales, np.float32), zero_points, axis=axis)

    def _add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"int8/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def _constant(self, values: ArrayLike, dtype: Any) -> str:
        name = f"int8/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name
