"""EfficientDet's feature pyramid (Tan, Pang and Le, 2020)."""

from shardline.models.networks.network import NORM_MOMENTUM, upsample
from shardline.models.runtime import keras, tf
from shardline.models.spec import Pyramid


class WeightedFusion(keras.layers.Layer):
    """A mean of feature maps whose weights are learned and kept positive."""

    def build(self, shapes: list[tf.TensorShape]) -> None:
        self.shares = self.add_weight("shares", [len(shapes)], initializer="ones")

    def call(self, maps: list[tf.Tensor]) -> tf.Tensor:
        shares = tf.nn.relu(self.shares)
        shares /= tf.reduce_sum(shares) + 1e-4
        return sum((shares[index] * maps[index] for index in range(1, len(maps))), shares[0] * maps[0])


class BiFPN(keras.Model):
    def __init__(self, input_specs: dict[str, tf.TensorShape], levels: range, pyramid: Pyramid) -> None:
        filters = pyramid.filters

        def normalise(x: tf.Tensor) -> tf.Tensor:
            return keras.layers.BatchNormalization(momentum=NORM_MOMENTUM)(x)

        def project(x: tf.Tensor) -> tf.Tensor:
            return x if x.shape[-1] == filters else normalise(keras.layers.Conv2D(filters, 1)(x))

        def fuse(*maps: tf.Tensor) -> tf.Tensor:
            x = WeightedFusion()([project(feature_map) for feature_map in maps])
            x = keras.layers.Activation(pyramid.activation)(x)
            return normalise(keras.layers.SeparableConv2D(filters, 3, padding="same")(x))

        inputs = {level: keras.Input(shape[1:]) for level, shape in input_specs.items()}
        maps: dict[int, tf.Tensor] = {}
        for level in levels:
            maps[level] = inputs[str(level)] if str(level) in inputs else _halved(project(maps[level - 1]))
        for _ in range(pyramid.repeats):
            down = {levels[-1]: maps[levels[-1]]}
            for level in reversed(levels[:-1]):
                down[level] = fuse(maps[level], _doubled(down[level + 1], like=maps[level]))
            up = {levels[0]: down[levels[0]]}
            for level in levels[1:]:
                across = [maps[level]] if level == levels[-1] else [maps[level], down[level]]
                up[level] = fuse(*across, _halved(up[level - 1]))
            maps = up
        super().__init__(inputs=inputs, outputs={str(level): maps[level] for level in levels})
        self.output_specs = {str(level): maps[level].shape for level in levels}


def _halved(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.MaxPool2D(3, strides=2, padding="same")(x)


def _doubled(x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    x = upsample(x)
    # A side that was odd was rounded up when it was halved.
    return keras.layers.Cropping2D(((0, x.shape[1] - like.shape[1]), (0, x.shape[2] - like.shape[2])))(x)
