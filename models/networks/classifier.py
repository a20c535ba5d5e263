"""A classifier on three backbone levels.

The last level says what is in the image, as ImageNet sees it. A few convolutions on the two before it learn shape
and layout, which averaging loses and which signs, digits and defects depend on.
"""

import math

import numpy as np

from shardline.models.networks.network import NORM_MOMENTUM, Network, Tensors
from shardline.models.runtime import keras, tf
from shardline.tasks import TASKS

CONVOLUTIONS = ((64, 1, 1), (64, 3, 1), (128, 3, 2))  # filters, kernel, stride
DROPOUT = 0.2
INITIAL_VARIANCE = 0.01  # of the last layer, as a share of Glorot's. A few hundred images do not correct more noise
MOST_LAYOUT_SIDE = 16  # in patches. A finer grid is averaged down, since the steps and the cache pay for each cell


class Classifier(Network):
    def _feature_shapes(self, shapes: dict[str, tf.TensorShape]) -> tuple[list[int], list[int]]:
        """Of one image's "layout" and "content"."""
        return [*shapes["4"][1:3], shapes["3"][-1] + shapes["4"][-1]], [shapes["5"][-1]]

    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        layers = keras.layers
        layout, content = (keras.Input(shape, dtype=self.dtype) for shape in self._feature_shapes(shapes))
        x = layout
        for filters, kernel, stride in CONVOLUTIONS:
            x = layers.Conv2D(filters, kernel, stride, padding="same", use_bias=False)(x)
            x = layers.BatchNormalization(momentum=NORM_MOMENTUM)(x)
            x = layers.ReLU()(x)
        scaled = layers.BatchNormalization(momentum=NORM_MOMENTUM)(content)
        self._dropout = layers.Dropout(DROPOUT, rng_type="stateful")  # its state is a variable, which can be saved
        x = layers.GlobalAveragePooling2D()(x)
        x = layers.Concatenate()([x, scaled])
        x = self._dropout(x)
        small = keras.initializers.VarianceScaling(INITIAL_VARIANCE, "fan_avg", "uniform")
        self._logits = layers.Dense(len(self.class_ids), kernel_initializer=small, dtype="float32")
        return [keras.Model([layout, content], self._logits(x))]

    @property
    def random_state(self) -> list[tf.Variable]:
        return [self._dropout._random_generator._generator.state]

    @property
    def class_variables(self) -> list[tf.Variable]:
        return [self._logits.kernel, self._logits.bias]

    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        height, width = maps["4"].shape[1:3]
        finer = tf.nn.avg_pool2d(maps["3"], 2, 2, "SAME")[:, :height, :width]
        return {"layout": tf.concat([finer, maps["4"]], axis=-1), "content": tf.reduce_mean(maps["5"], axis=[1, 2])}

    def pooled(self, features: Tensors) -> tf.Tensor:
        return tf.cast(features["content"], tf.float32)

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        inputs = [tf.cast(features[name], self.dtype) for name in ("layout", "content")]
        return {"logits": self.top[0](inputs, training=training)}

    def predictions(self, outputs: Tensors, extents: tf.Tensor) -> Tensors:
        logits = outputs["logits"] / self.calibration.get("temperature", 1.0)
        probabilities = tf.nn.softmax(logits) if TASKS[self.spec.task].names_one_class else tf.sigmoid(logits)
        classes = len(self.class_ids)
        if self.class_ids != list(range(classes)):  # a column's number is its label-map id; gaps get zero
            columns = np.full(self.class_ids[-1] + 1, classes)
            columns[self.class_ids] = range(classes)
            probabilities = tf.gather(tf.pad(probabilities, [[0, 0], [0, 1]]), columns, axis=1)
        return {"probabilities": probabilities}


class TokenClassifier(Classifier):
    """On a vision transformer, whose class token and mean patch say what is in the image."""

    def _pooling(self, rows: int, columns: int) -> int:
        """A model that has a `backbone_size` was trained on the whole grid."""
        return 1 if self.spec.backbone_size else math.ceil(max(rows, columns) / MOST_LAYOUT_SIDE)

    def _feature_shapes(self, shapes: dict[str, tf.TensorShape]) -> tuple[list[int], list[int]]:
        _, *grid, width = shapes["4"]
        return [*(math.ceil(side / self._pooling(*grid)) for side in grid), width], [shapes["summary"][-1] + width]

    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        patches = maps["4"]
        content = tf.concat([maps["summary"], tf.reduce_mean(patches, axis=[1, 2])], axis=-1)
        pooling = self._pooling(*patches.shape[1:3])
        layout = tf.nn.avg_pool2d(patches, pooling, pooling, "SAME") if pooling > 1 else patches
        return {"layout": layout, "content": content}
