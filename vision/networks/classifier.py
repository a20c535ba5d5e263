"""A classifier on the pooled features of three backbone levels."""

from typing import Any, ClassVar

import numpy as np

from shardline.vision.networks.backbones import NORM_MOMENTUM
from shardline.vision.networks.network import Network, Tensors
from shardline.vision.runtime import keras, tf

GRID = 2  # pooling by quarters keeps roughly where things are, which a plain average loses
HIDDEN_UNITS = 256
DROPOUT = 0.3
LABEL_SMOOTHING = 0.1


class Classifier(Network):
    record_features: ClassVar[dict[str, Any]] = {"image/class/label": tf.io.FixedLenFeature([1], tf.int64)}  # type: ignore[misc]
    repeat_edges = True

    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        width = GRID * GRID * sum(shapes[level][-1] for level in ("3", "4", "5"))
        self._logits = keras.layers.Dense(len(self.class_ids), dtype="float32")
        layers = [
            keras.Input([width]),
            keras.layers.BatchNormalization(momentum=NORM_MOMENTUM, center=False, scale=False, dtype="float32"),
            keras.layers.Dropout(DROPOUT),
            keras.layers.Dense(HIDDEN_UNITS, activation="relu"),
            self._logits,
        ]
        return [keras.Sequential(layers)]

    @property
    def class_variables(self) -> list[tf.Variable]:
        return [self._logits.kernel, self._logits.bias]

    def _reduce(self, maps: Tensors) -> Tensors:
        pooled = []
        for feature_map in maps.values():
            sides = feature_map.shape[1:3]
            strides = [max(side // GRID, 1) for side in sides]
            window = [max(side - stride * (GRID - 1), 1) for side, stride in zip(sides, strides, strict=True)]
            cells = tf.nn.avg_pool2d(tf.cast(feature_map, tf.float32), window, strides, "VALID")
            if min(sides) < GRID:
                cells = tf.tile(cells, [1, GRID // cells.shape[1], GRID // cells.shape[2], 1])
            pooled.append(tf.reshape(cells, [-1, GRID * GRID * feature_map.shape[-1]]))
        return {"pooled": tf.concat(pooled, axis=-1)}

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        return {"logits": self.top[0](tf.cast(features["pooled"], tf.float32), training=training)}

    def targets(self, record: Tensors, extent: tf.Tensor, most_boxes: int) -> Tensors:
        return {"classes": self.class_indices(record["image/class/label"])[0]}

    def move_targets(self, targets: Tensors, matrices: tf.Tensor) -> Tensors:
        return targets

    def loss(self, outputs: Tensors, targets: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        wanted = tf.one_hot(targets["classes"], len(self.class_ids))
        losses = keras.losses.categorical_crossentropy(
            wanted, outputs["logits"], from_logits=True, label_smoothing=LABEL_SMOOTHING
        )
        return tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float32)

    def predictions(self, outputs: Tensors, extents: tf.Tensor) -> Tensors:
        probabilities = tf.nn.softmax(outputs["logits"])
        classes = len(self.class_ids)
        if self.class_ids != list(range(classes)):  # a column's number is its label-map id; gaps get zero
            columns = np.full(self.class_ids[-1] + 1, classes)
            columns[self.class_ids] = range(classes)
            probabilities = tf.gather(tf.pad(probabilities, [[0, 0], [0, 1]]), columns, axis=1)
        return {"probabilities": probabilities}
