"""An anchor-free detector: every cell of a feature pyramid gives class scores and its distances to a box's edges."""

import math

import numpy as np

from shardline.models.networks import boxes as box_ops
from shardline.models.networks.dense import edges
from shardline.models.networks.dense.pyramid import (
    PIXELS,
    ChannelDropout,
    Level,
    activate,
    build_pyramid,
    cell_centres,
    on_level,
)
from shardline.models.networks.detector import Detector, by_candidate
from shardline.models.networks.network import Tensors
from shardline.models.runtime import keras, tf

INITIAL_SCORE = 0.01
INITIAL_DISTANCE = 2.0  # cells
LEAST_DISTANCE = -0.5  # cells. The centre of the nearest cell may lie outside a small box
LEAST_SIDE = 0.1  # cells
SHORTCUT_GAIN = 0.1  # it has many inputs, so at the full learning rate each step would swing the logits


class DenseDetector(Detector):
    features_are_maps = True
    nms_iou = 0.55
    tightens_boxes = True
    fits_eight_bits = False  # they are too few to measure overlaps and to place edges
    turns_boxes_as_ellipses = True

    @property
    def _scores_per_cell(self) -> int:
        return len(self.class_ids)

    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        pyramid = self.spec.pyramid
        assert pyramid and pyramid.levels
        numbers = range(pyramid.levels[0], pyramid.levels[1] + 1)
        height, width = self.spec.image_size
        self.levels = [Level(2**number, height // 2**number, width // 2**number) for number in numbers]
        self._centres = cell_centres(self.levels)
        strides = [np.full((level.rows * level.columns, 1), level.stride, np.float32) for level in self.levels]
        self._strides = np.concatenate(strides)

        self.levels_read = [level for level in self.family.strides if int(level) in numbers]
        inputs = {level: keras.Input(shapes[level][1:], dtype=self.dtype) for level in self.levels_read}
        inputs[PIXELS] = keras.Input([height // 2, width // 2, 3], dtype=self.dtype)
        self._dropouts = {level: ChannelDropout(inputs[level].shape[-1]) for level in self.levels_read}
        thinned = {int(level): dropout(inputs[level]) for level, dropout in self._dropouts.items()}
        maps = build_pyramid(thinned, inputs[PIXELS], numbers, pyramid)

        prior = keras.initializers.Constant(math.log(INITIAL_SCORE / (1 - INITIAL_SCORE)))
        small = keras.initializers.RandomNormal(stddev=0.01)
        self._classifier = keras.layers.Conv2D(
            self._scores_per_cell, 1, kernel_initializer=small, bias_initializer=prior
        )
        # The backbone's deepest map knows classes at once, which the narrow pyramid takes long to pass on.
        self._shortcut = keras.layers.Conv2D(self._scores_per_cell, 1, kernel_initializer="zeros")
        deepest = self.levels_read[-1]
        shortcut_logits = SHORTCUT_GAIN * self._shortcut(inputs[deepest])
        # bfloat16 has too few digits to place an edge.
        regressor = keras.layers.Conv2D(4, 1, kernel_initializer="zeros", dtype="float32")
        # All levels share the head's kernels, so that each learns from every box. Each has its own normalisation.
        tower = [
            keras.layers.Conv2D(pyramid.head_filters, 3, padding="same", use_bias=False)
            for _ in range(pyramid.head_layers)
        ]
        logits = {}
        distances = {}
        for level, x in maps.items():
            for convolution in tower:
                x = activate(convolution(x))
            logits[level] = self._classifier(x) + on_level(shortcut_logits, int(deepest), int(level))
            distances[level] = regressor(x)
        edge_finder = keras.layers.Conv2D(edges.CHANNELS, 3, padding="same", kernel_initializer="zeros")
        edge_map = edge_finder(maps[str(numbers[0])])
        return [keras.Model(inputs, {"logits": logits, "distances": distances, "edges": edge_map})]

    @property
    def class_variables(self) -> list[tf.Variable]:
        return [*self._classifier.weights, *self._shortcut.weights]

    @property
    def random_state(self) -> list[tf.Variable]:
        return [dropout._random_generator._generator.state for dropout in self._dropouts.values()]

    @property
    def hidden_kernels(self) -> list[tf.Variable]:
        convolutions = [layer for layer in self.top[0].layers if isinstance(layer, keras.layers.Conv2D)]
        return [layer.kernel for layer in convolutions if not layer.use_bias]

    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        return {level: maps[level] for level in self.levels_read} | {PIXELS: tf.nn.avg_pool2d(pixels, 2, 2, "VALID")}

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        features = {name: tf.cast(values, self.dtype) for name, values in features.items()}
        maps = self.top[0](features, training=training)
        return {
            "logits": by_candidate(maps["logits"], self._scores_per_cell),
            "distances": by_candidate(maps["distances"], 4),
            "edges": tf.cast(maps["edges"], tf.float32),
        }

    def boxes(self, outputs: Tensors) -> tf.Tensor:
        return _in_order(self.raw_boxes(outputs))

    def raw_boxes(self, outputs: Tensors) -> tf.Tensor:
        """Distances can be negative, so an untrained cell may put a box's edges the wrong way round."""
        return np.tile(self._centres, 2) + _distances(outputs) * (self._strides * np.array([-1, -1, 1, 1], np.float32))

    def tightened(self, boxes: tf.Tensor, classes: tf.Tensor, candidates: tf.Tensor, outputs: Tensors) -> tf.Tensor:
        return self._on_edges(box_ops.vote(boxes, classes, candidates, tf.sigmoid(outputs["logits"])), outputs)

    def _on_edges(self, boxes: tf.Tensor, outputs: Tensors) -> tf.Tensor:
        return _in_order(edges.refine(boxes, outputs["edges"], self.levels[0].stride))

    def lite_offsets(self, outputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Each cell is its own anchor, so offsets are reckoned in cells."""
        before, after = tf.split(_distances(outputs), 2, axis=-1)
        offsets = tf.concat([(after - before) / 2, tf.math.log(tf.maximum(before + after, LEAST_SIDE))], axis=-1)
        return offsets, np.hstack([self._centres - self._strides / 2, self._centres + self._strides / 2])


def _in_order(boxes: tf.Tensor) -> tf.Tensor:
    low, high = tf.split(boxes, 2, axis=-1)
    return tf.concat([low, tf.maximum(low, high)], axis=-1)


def _distances(outputs: Tensors) -> tf.Tensor:
    """From each cell's centre to the top, left, bottom and right edge, in cells."""
    growth = tf.exp(tf.minimum(outputs["distances"], box_ops.MAX_LOG_GROWTH))
    return growth * (INITIAL_DISTANCE - LEAST_DISTANCE) + LEAST_DISTANCE
