"""Convert a Shardline model to TFLite. `runtimes/tflite.py` runs the result."""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from shardline.inference.exports.source import calibration_inputs, published_network
from shardline.models.graph.saved_model import variables_of
from shardline.models.networks.network import Tensors
from shardline.models.runtime import silenced, tf


def convert(model: str, quantize: str | None, calibration: Sequence[bytes]) -> bytes:
    """The content of a .tflite file. `quantize` is None, "float16" or "int8".

    `calibration` holds encoded images, from which int8 learns the range of every activation.
    For a model with a tiling, the file holds the network for one tile, and those images are tiles.
    """
    network = published_network(model)
    spec = network.spec

    # Without calibration, int8 applies to the weights, and LiteRT finds the activations' ranges as it runs.
    calibrated = quantize == "int8" and network.fits_eight_bits and not network.family.has_outliers

    @tf.function(input_signature=[tf.TensorSpec([1, *spec.image_size, 3], tf.uint8, name="image")], autograph=False)
    def serve(image: tf.Tensor) -> Tensors:
        return network.lite_predictions(network.static_outputs(network.features(image)))

    def representative_inputs() -> Iterator[list[np.ndarray]]:
        for pixels in calibration_inputs(calibration, spec):
            yield [pixels]

    with tempfile.TemporaryDirectory() as folder, silenced():
        tf.saved_model.save(variables_of(network), folder, serve.get_concrete_function())
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.allow_custom_ops = True  # the detectors' post-processing, which every LiteRT runtime has
        if quantize:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if quantize == "float16":
            converter.target_spec.supported_types = [tf.float16]
        elif calibrated:
            converter.representative_dataset = representative_inputs
        return bytes(converter.convert())
