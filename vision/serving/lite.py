"""TFLite: convert a Shardline model, and run the result in LiteRT."""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from shardline.core.parallel.resources import usable_cores
from shardline.vision.models.card import read_card
from shardline.vision.models.sizing import Resize, resize_for
from shardline.vision.networks.network import Tensors
from shardline.vision.runtime import silenced, tf
from shardline.vision.serving.inference import Predictor
from shardline.vision.serving.saved_model import prepare
from shardline.vision.tasks import TASKS
from shardline.vision.tasks.scores import Prediction
from shardline.vision.weights.restore import restore
from shardline.vision.weights.source import Weights

MOST_THREADS = 8


def _input(encoded: bytes, resize: Resize) -> tuple[np.ndarray, np.ndarray]:
    image, extent = prepare(tf.constant(encoded), resize)
    return image.numpy().round().astype(np.uint8)[None], extent.numpy()


def convert(model: str, quantize: str | None, calibration: Sequence[bytes]) -> bytes:
    """`calibration` holds encoded pictures, from which int8 learns the range of every activation."""
    spec = read_card(model).spec
    network, resize = TASKS[spec.task].network(spec), resize_for(spec.task, spec.image_size)
    restore(network, Weights("shardline", spec.name, model, model))

    @tf.function(input_signature=[tf.TensorSpec([1, *spec.image_size, 3], tf.uint8, name="image")], autograph=False)
    def serve(image: tf.Tensor) -> Tensors:
        return network.lite_predictions(network.outputs(network.features(image)))

    def samples() -> Iterator[list[np.ndarray]]:
        return ([_input(picture, resize)[0]] for picture in calibration)

    module = tf.Module()
    module.network = network.variables
    with tempfile.TemporaryDirectory() as folder, silenced():
        tf.saved_model.save(module, folder, serve.get_concrete_function())
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.allow_custom_ops = True  # the detectors' post-processing, which every LiteRT runtime has
        if quantize:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if quantize == "float16":
            converter.target_spec.supported_types = [tf.float16]
        elif quantize == "int8":
            converter.representative_dataset = samples
        return bytes(converter.convert())


def lite_predictor(content: bytes, resize: Resize) -> Predictor:
    """It answers as the SavedModel does, with boxes in 0–1 of the original picture."""
    with silenced():
        run = Interpreter(model_content=content, num_threads=min(usable_cores(), MOST_THREADS)).get_signature_runner()
        run(image=np.zeros([1, *resize.size, 3], np.uint8))  # the first call announces its delegate

    def predict(encoded: bytes) -> Prediction:
        image, extent = _input(encoded, resize)
        prediction = {name: values[0] for name, values in run(image=image).items()}
        if "detection_boxes" in prediction:
            prediction["detection_boxes"] = (prediction["detection_boxes"] * np.tile(resize.size / extent, 2)).clip(
                0, 1
            )
        return prediction

    return lambda pictures: [predict(picture) for picture in pictures]
