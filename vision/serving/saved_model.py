"""Write the SavedModel. It takes encoded images and returns predictions, and needs nothing but TensorFlow."""

from functools import partial

from shardline.vision.models.sizing import resize_for
from shardline.vision.networks.network import Network, Tensors
from shardline.vision.runtime import tf
from shardline.vision.serving.preprocessing import prepare
from shardline.vision.serving.tiles import detect_in_tiles


def save_model(network: Network, folder: str, io_device: str | None = None) -> None:
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="image_bytes")], autograph=False)
    def serve(image_bytes: tf.Tensor) -> Tensors:
        if network.spec.tiling:
            return _serve_tiles(network, image_bytes)
        return _serve_whole_images(network, image_bytes)

    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False, experimental_io_device=io_device)
    tf.saved_model.save(variables_of(network), folder, {"serving_default": serve.get_concrete_function()}, options)


def _serve_whole_images(network: Network, image_bytes: tf.Tensor) -> Tensors:
    resize = resize_for(network.spec.task, network.spec.image_size)
    image_and_extent = (tf.TensorSpec([*resize.size, 3]), tf.TensorSpec([2]))
    images, extents = tf.map_fn(
        lambda encoded: prepare(encoded, resize), image_bytes, fn_output_signature=image_and_extent
    )
    return _predict(network, images, extents)


def _serve_tiles(network: Network, image_bytes: tf.Tensor) -> Tensors:
    most = network.spec.max_merged_detections
    signature = {
        "detection_boxes": tf.TensorSpec([most, 4]),
        "detection_scores": tf.TensorSpec([most]),
        "detection_classes": tf.TensorSpec([most], tf.int32),
        "num_detections": tf.TensorSpec([], tf.int32),
    }
    outputs: Tensors = tf.map_fn(
        lambda encoded: detect_in_tiles(encoded, network.spec, partial(_predict, network)),
        image_bytes,
        fn_output_signature=signature,
        parallel_iterations=1,  # one large image in memory at a time
    )
    return outputs


def _predict(network: Network, images: tf.Tensor, extents: tf.Tensor) -> Tensors:
    return network.predictions(network.outputs(network.features(images)), extents)


def variables_of(network: Network) -> tf.Module:
    """The object to save. It tracks only the variables: TensorFlow would trace each Keras layer several times."""
    module = tf.Module()
    module.network = network.variables
    return module
