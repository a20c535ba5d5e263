"""A detector on DETR's queries. It starts from the boxes and the objectness that DETR learned on COCO."""

import math

import numpy as np

from shardline.models.backbones.backbone import Assignments
from shardline.models.backbones.detr import QUERIES
from shardline.models.backbones.detr_layers import MAP_CHANNELS, WIDTH
from shardline.models.backbones.safetensors_file import values_by_name
from shardline.models.networks.detector import Detector
from shardline.models.networks.network import NORM_MOMENTUM, Tensors
from shardline.models.runtime import keras, tf

COCO_LOGITS = 92  # the last one stands for "no object"
PRETRAINED_RATE = 0.1  # the learning rate of DETR's own layers, as a share of that of the new ones
MAP_RATE = 0.1  # the same for the layer on the ResNet's map, whose many channels would otherwise outvote the query
RARE_CHANNEL_VARIANCE = 0.01  # keeps normalisation from blowing up a channel that hardly ever fires
LEAST_SIDE = 1e-3  # as a share of the canvas


class _PretrainedDense(keras.layers.Layer):
    """Fixed weights plus a learned change, so that weight decay pulls towards them instead of towards zero."""

    def __init__(self, name_in_file: str, units: int) -> None:
        super().__init__(dtype="float32")
        self._kernel = self.add_weight("kernel", [WIDTH, units], trainable=False)
        self._bias = self.add_weight("bias", [units], initializer="zeros", trainable=False)
        self._kernel_change = self.add_weight("kernel_change", [WIDTH, units], initializer="zeros")
        self._bias_change = self.add_weight("bias_change", [units], initializer="zeros")
        self.named_variables = {f"{name_in_file}.weight": self._kernel, f"{name_in_file}.bias": self._bias}

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        kernel = self._kernel + PRETRAINED_RATE * self._kernel_change
        return tf.nn.bias_add(rows @ kernel, self._bias + PRETRAINED_RATE * self._bias_change)


class Detr(Detector):
    """A class's logit is the sum of the query's objectness, a layer on the query, and a layer on the map in its box.

    The top computes in float32: it is small, and bfloat16 has too few digits to place an edge.
    """

    nms_iou = 0.7
    turns_boxes_as_ellipses = True

    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        self._box_layers = [
            _PretrainedDense(f"bbox_predictor.layers.{number}", units) for number, units in enumerate((WIDTH, WIDTH, 4))
        ]
        self._coco_classes = _PretrainedDense("class_labels_classifier", COCO_LOGITS)
        classes = len(self.class_ids)
        even_share = keras.initializers.Constant(-math.log(classes))
        self._query_classes = keras.layers.Dense(
            classes, kernel_initializer="zeros", bias_initializer=even_share, dtype="float32"
        )
        self._query_classes.build([None, WIDTH])
        self._map_norm = keras.layers.BatchNormalization(
            momentum=NORM_MOMENTUM, center=False, scale=False, dtype="float32"
        )
        self._map_norm.build([None, MAP_CHANNELS])
        self._map_classes = keras.layers.Dense(classes, use_bias=False, kernel_initializer="zeros", dtype="float32")
        self._map_classes.build([None, MAP_CHANNELS])
        return [*self._box_layers, self._coco_classes, self._query_classes, self._map_norm, self._map_classes]

    def load_top(self, file: str) -> Assignments:
        """DETR's own box and class layers, from the file that holds the backbone."""
        variables = {}
        for layer in [*self._box_layers, self._coco_classes]:
            variables.update(layer.named_variables)
        return values_by_name(variables, file)

    @property
    def class_variables(self) -> list[tf.Variable]:
        return [*self._query_classes.weights, *self._map_classes.weights]

    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        cells = tf.cast(maps["5"], tf.float32)
        cells *= tf.math.rsqrt(tf.reduce_mean(tf.square(cells), axis=-1, keepdims=True) + 1e-6)
        return {"queries": maps["queries"], "5": cells}

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        """Beside the logits, the "centres" and "sides" of the boxes: y and x as shares of the canvas."""
        queries = tf.reshape(tf.cast(features["queries"], tf.float32), [-1, WIDTH])
        hidden = queries
        for layer in self._box_layers[:-1]:
            hidden = tf.nn.relu(layer(hidden))
        x, y, width, height = tf.split(tf.sigmoid(self._box_layers[-1](hidden)), 4, axis=-1)
        centres = tf.reshape(tf.concat([y, x], axis=-1), [-1, QUERIES, 2])
        sides = tf.reshape(tf.maximum(tf.concat([height, width], axis=-1), LEAST_SIDE), [-1, QUERIES, 2])

        coco_logits = self._coco_classes(queries)
        objectness = _log_sum_exp(coco_logits[:, :-1]) - coco_logits[:, -1:]
        logits = tf.reshape(objectness + self._query_classes(queries), [-1, QUERIES, len(self.class_ids)])
        logits += self._logits_in_boxes(features["5"], tf.stop_gradient(centres), tf.stop_gradient(sides), training)
        return {"logits": logits, "centres": centres, "sides": sides}

    def _logits_in_boxes(self, cells: tf.Tensor, centres: tf.Tensor, sides: tf.Tensor, training: bool) -> tf.Tensor:
        """Queries keep what tells COCO's classes apart; the map keeps more. A linear layer may go before the mean."""
        _, rows, columns, _ = cells.shape
        cells = tf.reshape(tf.cast(cells, tf.float32), [-1, MAP_CHANNELS])
        # Normalising every cell would take half of a step. So the statistics follow a diagonal, and go into the kernel.
        if training:
            self._map_norm(cells[:: columns + 1], training=True)
        scales = MAP_RATE * tf.math.rsqrt(self._map_norm.moving_variance + RARE_CHANNEL_VARIANCE)
        kernel = self._map_classes.kernel * scales[:, None]
        logits = cells @ kernel - tf.reshape(self._map_norm.moving_mean, [1, -1]) @ kernel
        return cell_shares(centres, sides, rows, columns) @ tf.reshape(logits, [-1, rows * columns, logits.shape[-1]])

    def boxes(self, outputs: Tensors) -> tf.Tensor:
        halves = outputs["sides"] / 2
        return tf.concat([outputs["centres"] - halves, outputs["centres"] + halves], axis=-1) * self.canvas


def _log_sum_exp(logits: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own checks for infinities with an op that LiteRT lacks."""
    highest = tf.stop_gradient(tf.reduce_max(logits, axis=-1, keepdims=True))
    return highest + tf.math.log(tf.reduce_sum(tf.exp(logits - highest), axis=-1, keepdims=True))


def cell_shares(centres: tf.Tensor, sides: tf.Tensor, rows: int, columns: int) -> tf.Tensor:
    """[batch, box, cell]: how much of the box's part on the canvas lies in each cell."""
    along = []
    for axis, count in enumerate((rows, columns)):
        edges = np.linspace(0, 1, count + 1, dtype=np.float32)
        centre = centres[..., axis : axis + 1]
        half = sides[..., axis : axis + 1] / 2
        overlaps = tf.nn.relu(tf.minimum(centre + half, edges[1:]) - tf.maximum(centre - half, edges[:-1]))
        along.append(overlaps / tf.reduce_sum(overlaps, axis=-1, keepdims=True))
    shares = tf.expand_dims(along[0], 3) * tf.expand_dims(along[1], 2)
    return tf.reshape(shares, [-1, centres.shape[1], rows * columns])
