"""The SavedModel: encoded pictures in, predictions out, with nothing but TensorFlow."""

from shardline.vision.images import GREY
from shardline.vision.models.sizing import Resize, resize_for
from shardline.vision.networks.network import Network, Tensors
from shardline.vision.runtime import tf


def on_canvas(image: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """The picture in the top left corner of the network's input."""
    missing = size - tf.shape(image)[:2]
    padded = tf.pad(image, [[0, missing[0]], [0, missing[1]], [0, 0]], constant_values=GREY)
    return tf.ensure_shape(padded, [*size, 3])


def prepare(encoded: tf.Tensor, resize: Resize) -> tuple[tf.Tensor, tf.Tensor]:
    """The network's input and the picture's extent on it, as Transform and the Trainer make them."""
    image = tf.io.decode_image(encoded, channels=3, expand_animations=False)
    extent = tf.constant(resize.size)
    if resize.keep_aspect:
        shape = tf.cast(tf.shape(image)[:2], tf.float64)
        extent = tf.cast(tf.maximum(tf.round(shape * tf.reduce_min(resize.size / shape)), 1), tf.int32)
    resized = tf.image.resize(image, extent, antialias=True)
    return on_canvas(resized, resize.size), tf.cast(extent, tf.float32)


def save_model(network: Network, folder: str, io_device: str | None = None) -> None:
    resize = resize_for(network.spec.task, network.spec.image_size)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="image_bytes")], autograph=False)
    def serve(image_bytes: tf.Tensor) -> Tensors:
        signature = (tf.TensorSpec([*resize.size, 3]), tf.TensorSpec([2]))
        images, extents = tf.map_fn(
            lambda encoded: prepare(encoded, resize), image_bytes, fn_output_signature=signature
        )
        return network.predictions(network.outputs(network.features(images)), extents)

    # Only the variables are tracked: given Keras layers, TensorFlow would trace each of them several times over.
    module = tf.Module()
    module.network = network.variables
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False, experimental_io_device=io_device)
    tf.saved_model.save(module, folder, {"serving_default": serve.get_concrete_function()}, options)
