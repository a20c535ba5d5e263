"""Write the SavedModel. It takes encoded images or pixels, returns predictions, and needs nothing but TensorFlow."""

from collections.abc import Callable

from shardline.vision.models.sizing import resize_for
from shardline.vision.networks.network import Network, Tensors
from shardline.vision.runtime import tf
from shardline.vision.serving.graph.decoding import decode
from shardline.vision.serving.graph.warm_up import write_warm_up
from shardline.vision.serving.preprocessing import prepare
from shardline.vision.serving.runtimes.tensorflow import BYTES_SIGNATURE, PIXELS_SIGNATURE
from shardline.vision.serving.tiles import detect_in_tiles

# From a signature's input, and a function that gives the pixels of one of its rows, to the signature's outputs.
Serve = Callable[[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]], Tensors]


def save_model(network: Network, folder: str, io_device: str | None = None) -> None:
    """Both signatures call one `tf.function` that holds the network, so it is traced and stored once."""
    serve = _serving_tiles(network) if network.spec.tiling else _serving_whole_images(network)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="image_bytes")], autograph=False)
    def serve_bytes(image_bytes: tf.Tensor) -> Tensors:
        return serve(image_bytes, lambda encoded: decode(encoded, network.spec.white_level))

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3], tf.uint8, name="image")], autograph=False)
    def serve_pixels(image: tf.Tensor) -> Tensors:
        return serve(image, lambda pixels: pixels)

    signatures = {
        BYTES_SIGNATURE: serve_bytes.get_concrete_function(),
        PIXELS_SIGNATURE: serve_pixels.get_concrete_function(),
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False, experimental_io_device=io_device)
    tf.saved_model.save(variables_of(network), folder, signatures, options)
    write_warm_up(folder, network.spec.image_size)


def _serving_whole_images(network: Network) -> Serve:
    resize = resize_for(network.spec.task, network.spec.image_size)
    image_and_extent = (tf.TensorSpec([*resize.size, 3]), tf.TensorSpec([2]))
    predict = _network_function(network)

    def serve(rows: tf.Tensor, pixels_of: Callable[[tf.Tensor], tf.Tensor]) -> Tensors:
        batch = tf.map_fn(lambda row: prepare(pixels_of(row), resize), rows, fn_output_signature=image_and_extent)
        return predict(*batch)

    return serve


def _serving_tiles(network: Network) -> Serve:
    most = network.spec.max_merged_detections
    signature = {
        "detection_boxes": tf.TensorSpec([most, 4]),
        "detection_scores": tf.TensorSpec([most]),
        "detection_classes": tf.TensorSpec([most], tf.int32),
        "num_detections": tf.TensorSpec([], tf.int32),
    }
    predict = _network_function(network)

    @tf.function(input_signature=[tf.TensorSpec([None, None, 3], tf.uint8)], autograph=False)
    def detect(image: tf.Tensor) -> Tensors:
        return detect_in_tiles(image, network.spec, predict)

    def serve(rows: tf.Tensor, pixels_of: Callable[[tf.Tensor], tf.Tensor]) -> Tensors:
        outputs: Tensors = tf.map_fn(
            lambda row: detect(pixels_of(row)),
            rows,
            fn_output_signature=signature,
            parallel_iterations=1,  # one large image in memory at a time
        )
        return outputs

    return serve


def _network_function(network: Network) -> Callable[[tf.Tensor, tf.Tensor], Tensors]:
    def predict(images: tf.Tensor, extents: tf.Tensor) -> Tensors:
        return network.predictions(network.outputs(network.features(images)), extents)

    inputs = [tf.TensorSpec([None, *network.spec.image_size, 3]), tf.TensorSpec([None, 2])]
    function: Callable[[tf.Tensor, tf.Tensor], Tensors] = tf.function(predict, input_signature=inputs, autograph=False)
    return function


def variables_of(network: Network) -> tf.Module:
    """The object to save. It tracks only the variables: TensorFlow would trace each Keras layer several times."""
    module = tf.Module()
    module.network = network.variables
    return module
