"""Convert a Shardline model to TFLite, and run the result in LiteRT."""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from shardline.core.parallel.resources import usable_cores
from shardline.vision.images import decode_pixels
from shardline.vision.models.card import read_card
from shardline.vision.models.sizing import resize_for
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.networks.build import build_network
from shardline.vision.networks.network import Tensors
from shardline.vision.runtime import silenced, tf
from shardline.vision.serving.inference import Predictor, by_image
from shardline.vision.serving.preprocessing import prepare_pixels
from shardline.vision.serving.saved_model import variables_of
from shardline.vision.serving.tiles import detect_in_tiles
from shardline.vision.tasks.prediction import Prediction
from shardline.vision.weights.restore import restore
from shardline.vision.weights.source import Weights

MOST_THREADS = 8


def convert(model: str, quantize: str | None, calibration: Sequence[bytes]) -> bytes:
    """The content of a .tflite file. `quantize` is None, "float16" or "int8".

    `calibration` holds encoded images, from which int8 learns the range of every activation.
    For a model with a tiling, the file holds the network for one tile, and those images are tiles.
    """
    spec = read_card(model).spec
    resize = resize_for(spec.task, spec.image_size)
    network = build_network(spec)
    restore(network, Weights("shardline", spec.name, model, model))

    # Without calibration, int8 applies to the weights, and LiteRT finds the activations' ranges as it runs.
    calibrated = quantize == "int8" and not network.family.has_outliers

    @tf.function(input_signature=[tf.TensorSpec([1, *spec.image_size, 3], tf.uint8, name="image")], autograph=False)
    def serve(image: tf.Tensor) -> Tensors:
        return network.lite_predictions(network.outputs(network.features(image)), in_int8=calibrated)

    def calibration_inputs() -> Iterator[list[np.ndarray]]:
        for encoded in calibration:
            pixels, _ = prepare_pixels(encoded, resize)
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
            converter.representative_dataset = calibration_inputs
        return bytes(converter.convert())


def lite_predictor(content: bytes, spec: NetworkSpec) -> Predictor:
    """A predictor that runs a .tflite file's content, and answers as the SavedModel does."""
    resize = resize_for(spec.task, spec.image_size)
    with silenced():
        interpreter = Interpreter(model_content=content, num_threads=min(usable_cores(), MOST_THREADS))
        run = interpreter.get_signature_runner()
        run(image=np.zeros([1, *resize.size, 3], np.uint8))  # the first call prints which delegate it uses

    def predict_whole(encoded: bytes) -> Prediction:
        pixels, extent = prepare_pixels(encoded, resize)
        [prediction] = by_image(run(image=pixels))
        # The model's boxes are relative to the whole canvas, of which the image covers only `extent`.
        y_factor, x_factor = resize.size / extent
        return prediction.with_boxes_scaled(y_factor, x_factor)

    def detect(tiles: tf.Tensor, extents: tf.Tensor) -> Tensors:
        pixels = tiles.numpy().round().astype(np.uint8)
        results = [run(image=tile[np.newaxis]) for tile in pixels]
        outputs = {name: tf.concat([result[name] for result in results], axis=0) for name in results[0]}
        factors = tf.tile(resize.size / extents, [1, 2])[:, None]
        return outputs | {"detection_boxes": tf.clip_by_value(outputs["detection_boxes"] * factors, 0.0, 1.0)}

    def predict_in_tiles(encoded: bytes) -> Prediction:
        outputs = detect_in_tiles(tf.constant(decode_pixels(encoded, None)), spec, detect)
        return Prediction.from_signature({name: values.numpy() for name, values in outputs.items()})

    def predict(images: list[bytes]) -> list[Prediction]:
        predict_one = predict_in_tiles if spec.tiling else predict_whole
        return [predict_one(encoded) for encoded in images]

    return predict
