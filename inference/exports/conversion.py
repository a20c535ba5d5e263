"""Convert a network to one ONNX graph that goes from uint8 pixels of any size to the SavedModel's outputs.

Each step is traced from TensorFlow, most of them from the very functions that the SavedModel uses. Only the loops over
tiles are built by hand.
"""

import posixpath
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import onnx
from onnx import TensorProto, helper

from shardline.core.data.instances import Appearance
from shardline.inference.exports.graphs import chain, repeat
from shardline.inference.exports.quantization import in_float16, in_int8, with_int8_weights
from shardline.inference.exports.resizing import resize_onto_canvas
from shardline.inference.exports.source import calibration_inputs, keeps_float_activations
from shardline.inference.exports.tracing import Specs, Traced, hard_sigmoids, trace
from shardline.models.graph.merging import Detections, merge
from shardline.models.graph.preprocessing import extent_of
from shardline.models.graph.tiles import detections_in_image, tile_extent, windows_and_cores
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf
from shardline.models.sizing import resize_for
from shardline.models.spec import NetworkSpec
from shardline.models.tiling import Tiling

CALIBRATION_IMAGES = 32
IMAGE = {"image": tf.TensorSpec([None, None, None, 3], tf.uint8)}
COUNTER = tf.TensorSpec([], tf.int64)

Value = TypeVar("Value")


def convert(
    network: Network, quantize: str | None, calibration: Sequence[bytes], for_openvino: bool = False
) -> onnx.GraphProto:
    """`quantize` is None, "float16" or "int8". `calibration` holds encoded images, or tiles, for int8."""
    layers = _trace_layers(network, for_openvino)
    if quantize == "float16":
        layers = layers._replace(graph=in_float16(layers.graph))
    elif quantize == "int8" and keeps_float_activations(network):
        layers = layers._replace(graph=with_int8_weights(layers.graph))
    elif quantize == "int8":
        images = calibration_inputs(calibration[:CALIBRATION_IMAGES], network.spec)
        inputs = (pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") for pixels in images)
        # Without VNNI, OpenVINO's int8 matrix product is no faster than float32. Its convolution is twice as fast.
        layers = layers._replace(graph=in_int8(layers.graph, inputs, products_as_convolutions=for_openvino))
    # TensorRT can do nothing with uint8 but cast it. It reads no int8 file anyway.
    resized_in = tf.uint8 if quantize == "int8" and not for_openvino else tf.float32
    return _whole_graph(network, layers, resized_in)


def _trace_layers(network: Network, for_openvino: bool) -> Traced:
    """The part that has the weights: from float32 "pixels" of the input size to the network's raw outputs.

    Their channels come first, as ONNX's convolutions want. Scaling a last axis of three takes twenty times as long.
    """

    def run(inputs: Tensors) -> Tensors:
        features = network.features(tf.transpose(inputs["pixels"], [0, 2, 3, 1]))
        pooled = {"pooled": network.pooled(features)} if network.calibration else {}
        return _under("raw", network.outputs(features) | pooled)

    pixels = tf.TensorSpec([_batch_size(network.spec), 3, *network.spec.image_size])
    # ONNX Runtime fuses only HardSigmoid into its convolutions, and OpenVINO only what TensorFlow has in its place.
    return trace(run, {"pixels": pixels}, "network", rewriters=[] if for_openvino else [hard_sigmoids])


def _whole_graph(network: Network, layers: Traced, resized_in: tf.DType) -> onnx.GraphProto:
    if network.spec.tiling:
        steps, outputs = _steps_for_tiles(network, layers, resized_in)
    else:
        decoding = _trace_decoding(network, layers.outputs, scope="")
        steps = [_trace_fitting(network.spec, resized_in).graph, layers.graph, decoding.graph]
        outputs = decoding.outputs
    image = helper.make_tensor_value_info("image", TensorProto.UINT8, ["batch", "height", "width", 3])
    return chain(steps, [image], [_described(name, spec) for name, spec in outputs.items()])


def _batch_size(spec: NetworkSpec) -> int | None:
    """Tiles go through the network one by one, which bounds the memory whatever the size of the image."""
    return 1 if spec.tiling else None


def _trace_fitting(spec: NetworkSpec, resized_in: tf.DType) -> Traced:
    def fit(inputs: Tensors) -> Tensors:
        images = tf.cast(inputs["image"], resized_in)
        extent = extent_of(tf.shape(images)[1:3], resize_for(spec.task, spec.image_size))
        return _network_inputs(images, extent, spec)

    return trace(fit, IMAGE, "fit")


def _network_inputs(images: tf.Tensor, extent: tf.Tensor, spec: NetworkSpec) -> Tensors:
    canvas = resize_onto_canvas(images, extent, spec.image_size)
    # A reshape tells the runtime that the network's shapes do not depend on the image's size.
    pixels = tf.reshape(canvas, [_batch_size(spec) or tf.shape(images)[0], 3, *spec.image_size])
    return {"pixels": pixels, "extents": tf.tile(tf.cast(extent, tf.float32)[None], [tf.shape(pixels)[0], 1])}


def _trace_decoding(network: Network, raw_outputs: Specs, scope: str) -> Traced:
    def decode(inputs: Tensors) -> Tensors:
        raw = _from_under("raw", inputs)
        return _under(scope, network.predictions(raw, inputs["extents"]) | network.appearance(raw.get("pooled")))

    return trace(decode, {**raw_outputs, "extents": tf.TensorSpec([_batch_size(network.spec), 2])}, "decode")


def _steps_for_tiles(network: Network, layers: Traced, resized_in: tf.DType) -> tuple[list[onnx.GraphProto], Specs]:
    """One loop runs over all tiles of all images, and a second one merges each image's detections."""
    spec = network.spec
    tiling = spec.tiling
    most = spec.max_merged_detections
    assert tiling and most

    def plan(inputs: Tensors) -> Tensors:
        shape = tf.shape(inputs["image"])
        windows, cores = windows_and_cores(shape[1:3], tiling)
        return {
            "shape": tf.cast(shape[1:3], tf.float32),
            "windows": windows,
            "cores": cores,
            "image_count": tf.cast(shape[0], tf.int64),
            "tile_count": tf.cast(shape[0] * tf.shape(windows)[0], tf.int64),
        }

    def cut(inputs: Tensors) -> Tensors:
        per_image = tf.shape(inputs["windows"])[0]
        tile_number = tf.cast(inputs["tile_number"], tf.int32)
        image_number = tile_number // per_image
        window = tf.gather(inputs["windows"], tile_number - image_number * per_image)
        tile = inputs["image"][image_number : image_number + 1, window[0] : window[2], window[1] : window[3]]
        return _network_inputs(tf.cast(tile, resized_in), tile_extent(window, tiling, spec.image_size), spec)

    def merge_image(inputs: Tensors) -> Tensors:
        per_image = tf.shape(inputs["windows"])[0]
        rows = tf.cast(inputs["image_number"], tf.int32) * per_image + tf.range(per_image)
        outputs = {name: tf.gather(values, rows)[:, 0] for name, values in _from_under("tiles", inputs).items()}
        found = detections_in_image(outputs, inputs["windows"], inputs["cores"])
        means = {name: tf.reduce_mean(outputs[name], axis=0) for name in Appearance._fields if name in outputs}
        return _under("merged", _merge_with_filler(found, inputs["shape"], tiling, most) | means)

    planned = trace(plan, IMAGE, "plan")
    cutting = trace(cut, {**IMAGE, "windows": planned.outputs["windows"], "tile_number": COUNTER}, "cut")
    decoding = _trace_decoding(network, layers.outputs, scope="tile")
    names = list(_from_under("tile", decoding.outputs))
    all_tiles = _under("tiles", _stacked(_from_under("tile", decoding.outputs)))
    merging = trace(merge_image, {**planned.outputs, **all_tiles, "image_number": COUNTER}, "merge")

    for_one_tile = [cutting.graph, layers.graph, decoding.graph]
    steps = [
        planned.graph,
        repeat(for_one_tile, "tile_count", "tile_number", {f"tile/{name}": f"tiles/{name}" for name in names}),
        repeat([merging.graph], "image_count", "image_number", {f"merged/{name}": name for name in names}),
    ]
    return steps, _stacked(_from_under("merged", merging.outputs))


def _merge_with_filler(found: Detections, shape: tf.Tensor, tiling: Tiling, most: int) -> Tensors:
    """OpenVINO fails to merge no detections at all, so one is added. It is all zeros, as the outputs' padding is."""
    fields = [tf.concat([field, tf.zeros([1, *field.shape[1:]], field.dtype)], axis=0) for field in found]
    merged = merge(Detections(*fields), shape, tiling, most)
    return merged | {"num_detections": tf.reduce_sum(tf.cast(merged["detection_scores"] > 0, tf.int32))}


def _stacked(specs: Specs) -> Specs:
    return {name: tf.TensorSpec([None, *spec.shape], spec.dtype) for name, spec in specs.items()}


def _described(name: str, spec: tf.TensorSpec) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype.as_numpy_dtype))
    return helper.make_tensor_value_info(name, element_type, ["batch", *spec.shape[1:]])


def _under(scope: str, values: Mapping[str, Value]) -> dict[str, Value]:
    """No two tensors of an ONNX graph may have one name, not even inside a loop."""
    return {posixpath.join(scope, name): value for name, value in values.items()}


def _from_under(scope: str, values: Mapping[str, Value]) -> dict[str, Value]:
    prefix = f"{scope}/"
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
