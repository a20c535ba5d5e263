"""What the Trainer and the exporters need from a network, whatever its task."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from shardline.core.parallel.overlap import two_at_a_time
from shardline.models.architectures import ARCHITECTURES
from shardline.models.backbones import BACKBONES
from shardline.models.backbones.backbone import IMAGENET_SCALING, Assignments, PixelScaling
from shardline.models.runtime import keras, tf
from shardline.models.spec import NetworkSpec

Tensors = dict[str, tf.Tensor]

FEATURES_REVISION = 2  # raise it when a network's `features` come to give other values
EMBEDDED_AT_ONCE = 10  # images
NORM_MOMENTUM = 0.9  # runs are short: at the usual 0.99 the moving statistics would lag far behind


@contextmanager
def _computing_in(precision: str) -> Iterator[None]:
    before = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy("float32" if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(before)


def upsample(maps: tf.Tensor) -> tf.Tensor:
    """Double the height and width. It tiles, since XLA cannot compile the gradient of Keras' own layer."""
    _, height, width, channels = maps.shape

    def double(values: tf.Tensor) -> tf.Tensor:
        tiled = tf.tile(tf.reshape(values, [-1, height, 1, width, 1, channels]), [1, 1, 2, 1, 2, 1])
        return tf.reshape(tiled, [-1, 2 * height, 2 * width, channels])

    @tf.custom_gradient
    def double_in_training(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        """Pooling is several times faster than the sum that is a tile's own gradient."""
        return double(values), lambda gradient: 4 * tf.nn.avg_pool2d(gradient, 2, 2, "VALID")

    return keras.layers.Lambda(lambda values, training: (double_in_training if training else double)(values))(maps)


def _create_blank(create: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
    """Spares a variable's random start, which takes seconds for a whole backbone."""
    if arguments.get("shape") and callable(arguments["initial_value"]):
        dtype = tf.as_dtype(arguments["dtype"]).as_numpy_dtype
        arguments["initial_value"] = np.zeros(arguments["shape"], dtype)
    return create(**arguments)


def adapt_to_short_runs(backbone: keras.Model) -> None:
    for layer in backbone.submodules:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = NORM_MOMENTUM
        elif isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0  # EfficientNet's stochastic depth pays only over hundreds of epochs


class Network(ABC):
    """A backbone and an architecture's layers on top of it, with their decoding.

    `features` turns pixels into what a frozen backbone can cache, `outputs` turns those into logits, and
    `predictions` turns logits into what is served.
    """

    features_are_maps = False  # all of them lie over the image cell by cell, so that a mosaic can be cut from them
    fits_eight_bits = True  # as far as the top goes, fixed 8-bit ranges can hold its activations
    levels_read: Sequence[str] = ()  # where the spec decides which of the backbone's levels are among the features

    def __init__(self, spec: NetworkSpec, precision: str = "float32", blank_backbone: bool = False) -> None:
        self.spec = spec
        self.dtype = tf.as_dtype(precision)
        self.recipe = ARCHITECTURES[spec.architecture].recipe
        self.family = BACKBONES[spec.backbone]
        self.class_ids = list(spec.labels)
        self.calibration: dict[str, tf.Variable] = {}  # fitted after training, and only for serving
        with _computing_in(precision):
            with tf.variable_creator_scope(_create_blank) if blank_backbone else nullcontext():
                size = spec.backbone_size or spec.image_size
                self.built_backbone = self.family.build(size, spec.garden_layout, spec.pyramid is not None)
            self.backbone = self.built_backbone.model
            adapt_to_short_runs(self.built_backbone.whole)
            self._map_shapes = self.backbone.compute_output_shape([None, *spec.image_size, 3])
            self.top = self._build_top(self._map_shapes)

    @property
    def variables(self) -> dict[str, list[tf.Variable]]:
        """In a fixed order, by which saved models are restored."""
        return {
            "backbone": list(self.backbone.weights),
            "top": [variable for layer in self.top for variable in layer.weights],
        }

    @property
    def random_state(self) -> list[tf.Variable]:
        """What makes one training step's random choices differ from the next one's."""
        return []

    @property
    def hidden_kernels(self) -> list[tf.Variable]:
        """The kernels of the top whose updates should be orthogonalised."""
        return []

    @property
    def slower_variables(self) -> tuple[list[tf.Variable], float]:
        """Pretrained variables of the top, and their learning rate as a share of the others'."""
        return [], 1.0

    def rate_factors(self, backbone_rate: float) -> list[tuple[tf.Variable, float]]:
        """Variables with their learning rate as a share of the phase's. The others get all of it."""
        slower, rate = self.slower_variables
        backbone = [(variable, backbone_rate) for variable in self.backbone.trainable_weights]
        if backbone_rate < 1:  # otherwise it has nothing to forget
            by_depth = self.family.rates_by_depth(self.built_backbone)
            backbone += [(variable, backbone_rate * share) for variable, share in by_depth]
        return backbone + [(variable, rate) for variable in slower]

    def load_top(self, file: str) -> Assignments:
        """The variables of the top that also start from the backbone's weight file, with their values."""
        return []

    def trainable_variables(self, with_backbone: bool, with_early_layers: bool = True) -> list[tf.Variable]:
        layers = [self.backbone, *self.top] if with_backbone else self.top
        left_out = set() if with_early_layers else set(map(id, self.built_backbone.early_variables))
        return [variable for layer in layers for variable in layer.trainable_weights if id(variable) not in left_out]

    def features(self, images: tf.Tensor, training: bool = False) -> Tensors:
        """`images` hold 0–255. `training` lets batch normalisation follow the batch."""
        pixels = self._scaled(images, IMAGENET_SCALING if self.spec.garden_layout else self.family.scaling)
        return self._reduce(self.backbone(pixels, training=training), pixels)

    def embed(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """The `features` of any number of uint8 images of the input's size, labelled or not."""
        batches = np.split(images, range(EMBEDDED_AT_ONCE, len(images), EMBEDDED_AT_ONCE))
        parts = list(two_at_a_time(self._traced_features, batches))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def _traced_features(self) -> Any:
        images = tf.TensorSpec([None, *self.spec.image_size, 3], tf.uint8)
        return tf.function(self.features, input_signature=[images], autograph=False)

    def _scaled(self, images: tf.Tensor, scaling: PixelScaling) -> tf.Tensor:
        scaled = (tf.cast(images, tf.float32) - scaling.mean) * [1 / value for value in scaling.deviation]
        return tf.cast(scaled, self.dtype)

    def feature_shapes(self) -> dict[str, list[int]]:
        """For one image. The backbone is not traced for them, which would take up to a second."""
        maps = {level: tf.TensorSpec(shape, self.dtype) for level, shape in self._map_shapes.items()}
        pixels = tf.TensorSpec([None, *self.spec.image_size, 3], self.dtype)
        traced = tf.function(self._reduce, autograph=False).get_concrete_function(maps, pixels)
        return {name: values.shape[1:].as_list() for name, values in traced.structured_outputs.items()}

    def features_digest(self) -> str:
        """A hash of all that `features` depend on. A model whose backbone stayed frozen has that of its start."""
        layout = self.spec.model_dump_json(include={"architecture", "backbone", "garden_layout", "image_size"})
        digest = hashlib.sha256(repr([FEATURES_REVISION, layout, list(self.levels_read), self.dtype.name]).encode())
        for variable in self.variables["backbone"]:
            digest.update(variable.numpy().tobytes())
        return digest.hexdigest()

    def copy_from(self, other: "Network") -> None:
        for mine, theirs in zip(tf.nest.flatten(self.variables), tf.nest.flatten(other.variables), strict=True):
            mine.assign(tf.convert_to_tensor(theirs))

    @property
    @abstractmethod
    def class_variables(self) -> list[tf.Variable]:
        """The variables whose last axis runs over the classes, possibly several times."""

    @abstractmethod
    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]: ...

    @abstractmethod
    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        """No more of the feature maps and the scaled pixels than the top reads."""

    @abstractmethod
    def outputs(self, features: Tensors, training: bool = False) -> Tensors: ...

    def static_outputs(self, features: Tensors) -> Tensors:
        """What `outputs` gives outside training, with no shape that depends on the image: for XLA and LiteRT."""
        return self.outputs(features)

    @abstractmethod
    def predictions(self, outputs: Tensors, extents: tf.Tensor) -> Tensors:
        """The outputs of the serving signature."""

    @abstractmethod
    def pooled(self, features: Tensors) -> tf.Tensor:
        """[batch, channel] in float32: what the backbone sees in each image as a whole."""

    def appearance(self, pooled: tf.Tensor) -> Tensors:
        """The "novelty" and "embedding" of each image, if the network knows its training images."""
        if not self.calibration:
            return {}
        embedding = tf.math.l2_normalize(pooled, axis=-1)
        # Sums of products, since a GPU would round a matrix product to a few digits.
        cosines = tf.reduce_sum(embedding[:, None] * self.calibration["groups"], axis=-1)
        return {"embedding": embedding, "novelty": 1 - tf.reduce_max(cosines, axis=-1)}

    def served(self, features: Tensors, extents: tf.Tensor) -> Tensors:
        """All that a model says about the images."""
        return self.predictions(self.outputs(features), extents) | self.appearance(self.pooled(features))

    def lite_predictions(self, outputs: Tensors) -> Tensors:
        """`predictions` for one image that fills the input, in ops that LiteRT has."""
        return self.predictions(outputs, tf.constant([self.spec.image_size], tf.float32))
