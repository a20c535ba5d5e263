"""Convert a Shardline model to TFLite. `runtimes/tflite.py` runs the result."""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from shardline.core.data.instances import Appearance
from shardline.inference.exports.eight_bits import LEAST_STORED, stored_weights
from shardline.inference.exports.source import calibration_inputs, keeps_float_activations, published_network
from shardline.models.graph.saved_model import variables_of
from shardline.models.networks.network import Tensors
from shardline.models.runtime import silenced, tf

with silenced():
    from tensorflow.lite.python import schema_py_generated as schema
    from tensorflow.lite.python.convert import mlir_quantize
    from tensorflow.lite.tools import flatbuffer_utils

OUTPUT_AXES = {  # of the weights of each op that has some
    schema.BuiltinOperator.CONV_2D: 0,
    schema.BuiltinOperator.DEPTHWISE_CONV_2D: 3,
    schema.BuiltinOperator.FULLY_CONNECTED: 0,
}
APPEARANCE = "appearance"  # in the names of those ops
PER_CHANNEL_VERSION = 5  # of the op DEQUANTIZE


def convert(model: str, quantize: str | None, calibration: Sequence[bytes]) -> bytes:
    """The content of a .tflite file. `quantize` is None, "float16" or "int8".

    `calibration` holds encoded images, from which int8 learns the range of every activation.
    For a model with a tiling, the file holds the network for one tile, and those images are tiles.
    """
    network = published_network(model)
    spec = network.spec

    only_weights = quantize == "int8" and keeps_float_activations(network)
    # Without calibration, int8 applies to the weights, and LiteRT finds the activations' ranges as it runs.
    calibrated = quantize == "int8" and network.fits_eight_bits and not network.family.has_outliers

    @tf.function(input_signature=[tf.TensorSpec([1, *spec.image_size, 3], tf.uint8, name="image")], autograph=False)
    def serve(image: tf.Tensor) -> Tensors:
        features = network.features(image)
        pooled = network.pooled(features)
        with tf.name_scope(APPEARANCE):
            appearance = network.appearance(pooled)
        return network.lite_predictions(network.static_outputs(features)) | appearance

    def representative_inputs() -> Iterator[list[np.ndarray]]:
        for pixels in calibration_inputs(calibration, spec):
            yield [pixels]

    with tempfile.TemporaryDirectory() as folder, silenced():
        tf.saved_model.save(variables_of(network), folder, serve.get_concrete_function())
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.allow_custom_ops = True  # the detectors' post-processing, which every LiteRT runtime has
        if quantize:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if quantize == "float16" or only_weights:
            converter.target_spec.supported_types = [tf.float16]
        elif calibrated:
            converter.representative_dataset = representative_inputs
            converter._experimental_calibrate_only = True
            return _quantised(converter.convert())
        content = bytes(converter.convert())
    return _with_int8_weights(content) if only_weights else content


def _quantised(calibrated: bytes) -> bytes:
    """All but the appearance: in the range of the training images, no novelty could ever pass the threshold."""
    model = flatbuffer_utils.read_model_from_bytearray(calibrated)
    names = [tensor.name.decode() for tensor in model.subgraphs[0].tensors]
    outputs = {own.name.decode(): names[own.tensorIndex] for own in model.signatureDefs[0].outputs}
    in_float = [outputs[name] for name in Appearance._fields if name in outputs]
    in_float += [name for name in names if APPEARANCE in name.partition(";")[0]]  # the rest names shared constants
    return bytes(mlir_quantize(calibrated, denylisted_nodes=in_float))


def _with_int8_weights(content: bytes) -> bytes:
    """From a file with float16 weights, which are widened on loading. The converter's int8 rounds activations."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    codes = model.operatorCodes
    graph = model.subgraphs[0]
    widening = [op for op in graph.operators if codes[op.opcodeIndex].builtinCode == schema.BuiltinOperator.DEQUANTIZE]
    widened = {op.outputs[0]: graph.tensors[op.inputs[0]] for op in widening}
    for op in widening:
        codes[op.opcodeIndex].version = PER_CHANNEL_VERSION
    for op in graph.operators:
        axis = OUTPUT_AXES.get(codes[op.opcodeIndex].builtinCode)
        tensor = None if axis is None else widened.pop(op.inputs[1], None)  # levels share the head's weights
        if axis is not None and tensor and np.prod(tensor.shape) >= LEAST_STORED:
            weights = np.frombuffer(model.buffers[tensor.buffer].data, np.float16).reshape(tensor.shape)
            values, scales = stored_weights(weights.astype(np.float32), axis)
            model.buffers[tensor.buffer].data = values.ravel().view(np.uint8)
            tensor.type = schema.TensorType.INT8
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = scales
            tensor.quantization.zeroPoint = np.zeros(len(scales), np.int64)
            tensor.quantization.quantizedDimension = axis
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
