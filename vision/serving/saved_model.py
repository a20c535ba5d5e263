"""Write the SavedModel. It takes encoded images and returns predictions, and needs nothing but TensorFlow."""

from shardline.vision.models.sizing import resize_for
from shardline.vision.networks.network import Network, Tensors
from shardline.vision.runtime import tf
from shardline.vision.serving.preprocessing import prepare


def save_model(network: Network, folder: str, io_device: str | None = None) -> None:
    resize = resize_for(network.spec.task, network.spec.image_size)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="image_bytes")], autograph=False)
    def serve(image_bytes: tf.Tensor) -> Tensors:
        image_and_extent = (tf.TensorSpec([*resize.size, 3]), tf.TensorSpec([2]))
        images, extents = tf.map_fn(
            lambda encoded: prepare(encoded, resize), image_bytes, fn_output_signature=image_and_extent
        )
        outputs = network.outputs(network.features(images))
        return network.predictions(outputs, extents)

    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False, experimental_io_device=io_device)
    tf.saved_model.save(variables_of(network), folder, {"serving_default": serve.get_concrete_function()}, options)


def variables_of(network: Network) -> tf.Module:
    """The object to save. It tracks only the variables: TensorFlow would trace each Keras layer several times."""
    module = tf.Module()
    module.network = network.variables
    return module
