"""Write the SavedModel. It takes encoded images or pixels, returns predictions, and needs nothing but TensorFlow."""

from collections.abc import Callable
from typing import Any

from shardline.core.data.instances import Appearance
from shardline.models.card import BYTES_SIGNATURE, PIXELS_SIGNATURE, WITH_NOVELTY
from shardline.models.graph.decoding import decode
from shardline.models.graph.preprocessing import prepare
from shardline.models.graph.tiles import detect_in_tiles
from shardline.models.graph.warm_up import write_warm_up
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf
from shardline.models.sizing import resize_for

PixelsOf = Callable[[tf.Tensor], tf.Tensor]  # gives the pixels of one row of a signature's input
Serve = Callable[[tf.Tensor, PixelsOf], Tensors]

ENCODED_IMAGES = tf.TensorSpec([None], tf.string, name="image_bytes")
PREPARATION_REVISION = 2  # raise it when `prepare` comes to give other values


def save_model(network: Network, folder: str, io_device: str | None = None, frozen_backbone: bool = False) -> None:
    """All signatures call the same `tf.function`s, so the network is traced and stored once.

    With a `frozen_backbone` and no tiles, it also stores those functions by name, for `evaluation/cached_backbone.py`.
    """
    module = variables_of(network)

    def decoded(encoded: tf.Tensor) -> tf.Tensor:
        return decode(encoded, network.spec.white_level)

    if network.spec.tiling:
        serve = _serving_tiles(network)
        serve_bytes = _traced(lambda image_bytes: serve(image_bytes, decoded), ENCODED_IMAGES)
    else:
        backbone, head = _backbone_and_head(network)
        backbone_of_bytes = _traced(lambda image_bytes: backbone(image_bytes, decoded), ENCODED_IMAGES)
        serve_bytes = _traced(lambda image_bytes: head(backbone_of_bytes(image_bytes)), ENCODED_IMAGES)

        def serve(rows: tf.Tensor, pixels_of: PixelsOf) -> Tensors:
            outputs: Tensors = head(backbone(rows, pixels_of))
            return outputs

        if frozen_backbone:
            digest = f"{network.features_digest()}-{PREPARATION_REVISION}"
            module.parts = {"backbone": backbone_of_bytes, "head": head, "backbone_digest": _traced(lambda: digest)}

    pixels = tf.TensorSpec([None, None, None, 3], tf.uint8, name="image")
    serve_pixels = _traced(lambda image: serve(image, lambda row: row), pixels)
    # Not traced yet: saving traces each function anew, and would store an earlier trace as well.
    signatures = {BYTES_SIGNATURE: serve_bytes, PIXELS_SIGNATURE: serve_pixels}
    if network.calibration:
        signatures = {WITH_NOVELTY[name]: function for name, function in signatures.items()}
        signatures[BYTES_SIGNATURE] = _traced(lambda image_bytes: _plain(serve_bytes(image_bytes)), ENCODED_IMAGES)
        signatures[PIXELS_SIGNATURE] = _traced(lambda image: _plain(serve_pixels(image)), pixels)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False, experimental_io_device=io_device)
    tf.saved_model.save(module, folder, signatures, options)
    write_warm_up(folder, network.spec.image_size)


def _traced(function: Callable[..., Any], *inputs: Any) -> Any:
    return tf.function(function, input_signature=inputs, autograph=False)


def _plain(outputs: Tensors) -> Tensors:
    return {name: values for name, values in outputs.items() if name not in Appearance._fields}


def _backbone_and_head(network: Network) -> tuple[Serve, Any]:
    """The first goes from images to features and "extents", and the second from those to predictions."""
    resize = resize_for(network.spec.task, network.spec.image_size)
    image_and_extent = (tf.TensorSpec([*resize.size, 3]), tf.TensorSpec([2]))
    features = _traced(lambda images: network.features(images), tf.TensorSpec([None, *resize.size, 3]))

    def backbone(rows: tf.Tensor, pixels_of: PixelsOf) -> Tensors:
        images, extents = tf.map_fn(
            lambda row: prepare(pixels_of(row), resize), rows, fn_output_signature=image_and_extent
        )
        return {**features(images), "extents": extents}

    def head(inputs: Tensors) -> Tensors:
        own = {name: values for name, values in inputs.items() if name != "extents"}
        return network.served(own, inputs["extents"])

    specs = {name: tf.TensorSpec([None, *shape]) for name, shape in network.feature_shapes().items()}
    return backbone, _traced(head, specs | {"extents": tf.TensorSpec([None, 2])})


def _serving_tiles(network: Network) -> Serve:
    most = network.spec.max_merged_detections
    groups = network.calibration.get("groups")
    of_images = {} if groups is None else {"novelty": tf.TensorSpec([]), "embedding": tf.TensorSpec(groups.shape[1:])}
    signature = of_images | {
        "detection_boxes": tf.TensorSpec([most, 4]),
        "detection_scores": tf.TensorSpec([most]),
        "detection_classes": tf.TensorSpec([most], tf.int32),
        "num_detections": tf.TensorSpec([], tf.int32),
    }

    def predict(images: tf.Tensor, extents: tf.Tensor) -> Tensors:
        return network.served(network.features(images), extents)

    traced = _traced(predict, tf.TensorSpec([None, *network.spec.image_size, 3]), tf.TensorSpec([None, 2]))
    detect = _traced(
        lambda image: detect_in_tiles(image, network.spec, traced, of_images), tf.TensorSpec([None, None, 3], tf.uint8)
    )

    def serve(rows: tf.Tensor, pixels_of: PixelsOf) -> Tensors:
        outputs: Tensors = tf.map_fn(
            lambda row: detect(pixels_of(row)),
            rows,
            fn_output_signature=signature,
            parallel_iterations=1,  # one large image in memory at a time
        )
        return outputs

    return serve


def variables_of(network: Network) -> tf.Module:
    """The object to save. It tracks only the variables: TensorFlow would trace each Keras layer several times."""
    module = tf.Module()
    module.network = network.variables
    module.calibration = dict(network.calibration)
    return module
