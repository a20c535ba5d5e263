"""An anchor-free detector: every cell of a feature pyramid gives class scores and its distances to a box's edges."""

import math
from collections.abc import Callable

import numpy as np

from shardline.models.networks import boxes as box_ops
from shardline.models.networks.dense import edges
from shardline.models.networks.dense.distances import Bins, Distances
from shardline.models.networks.dense.masks import MASK_MAP, build_mask_head, mask_logits, mask_map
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
from shardline.tasks import TASKS
from shardline.tasks.segmentation.task import MASK_SIDE, MASKS

INITIAL_SCORE = 0.01
LEAST_SCORE_WITH_MASK = 0.05  # each detection takes a pass of the mask head
OUTWARDS = np.array([-1, -1, 1, 1], np.float32)  # at a box's top, left, bottom and right edge
LEAST_SIDE = 0.1  # cells
SHORTCUT_GAIN = 0.1  # it has many inputs, so at the full learning rate each step would swing the logits


class DenseDetector(Detector):
    features_are_maps = True
    nms_iou = 0.55
    tightens_boxes = True
    fits_eight_bits = False  # they are too few to measure overlaps and to place edges
    turns_boxes_as_ellipses = True
    mask_head: keras.Model | None = None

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
        self.distances = Bins(pyramid.bins, self.spec.image_size) if pyramid.bins else Distances()

        self.levels_read = [level for level in self.family.strides if int(level) in numbers]
        inputs = {level: keras.Input(shapes[level][1:], dtype=self.dtype) for level in self.levels_read}
        inputs[PIXELS] = keras.Input([height // 2, width // 2, 3], dtype=self.dtype)
        self._dropouts = {level: ChannelDropout(shapes[level][-1], self.recipe.dropout) for level in self.levels_read}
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
        shortcut_logits = self._shortcut(inputs[deepest])
        # bfloat16 has too few digits to place an edge.
        start = keras.initializers.Constant(np.tile(self.distances.initial_values, 4))
        regressor = keras.layers.Conv2D(
            self.distances.channels, 1, kernel_initializer="zeros", bias_initializer=start, dtype="float32"
        )
        class_head = _head(pyramid.head_filters, pyramid.head_layers)
        box_head = _head(pyramid.head_filters, pyramid.box_layers)
        logits = {}
        distances = {}
        for level, values in maps.items():
            x = class_head(values)
            # The product gives each level a summand of its own. With a shared one, two calls at once can crash oneDNN.
            logits[level] = self._classifier(x) + SHORTCUT_GAIN * on_level(shortcut_logits, int(deepest), int(level))
            distances[level] = regressor(box_head(values) if pyramid.box_layers else x)
        edge_finder = keras.layers.Conv2D(edges.CHANNELS, 3, padding="same", kernel_initializer="zeros")
        edge_map = edge_finder(maps[str(numbers[0])])
        outputs = {"logits": logits, "distances": distances, "edges": edge_map}
        if not TASKS[self.spec.task].has_masks:
            return [keras.Model(inputs, outputs)]
        self.least_score = LEAST_SCORE_WITH_MASK
        self.mask_head = build_mask_head(self.dtype)
        return [keras.Model(inputs, outputs | {MASK_MAP: mask_map(maps[str(numbers[0])])}), self.mask_head]

    @property
    def class_variables(self) -> list[tf.Variable]:
        return [*self._classifier.weights, *self._shortcut.weights]

    @property
    def random_state(self) -> list[tf.Variable]:
        return [dropout._random_generator._generator.state for dropout in self._dropouts.values()]

    @property
    def hidden_kernels(self) -> list[tf.Variable]:
        layers = self.top[0].layers + (self.mask_head.layers if self.mask_head else [])
        convolutions = [layer for layer in layers if isinstance(layer, keras.layers.Conv2D)]
        return [layer.kernel for layer in convolutions if not layer.use_bias]

    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        return {level: maps[level] for level in self.levels_read} | {PIXELS: tf.nn.avg_pool2d(pixels, 2, 2, "VALID")}

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        features = {name: tf.cast(values, self.dtype) for name, values in features.items()}
        maps = self.top[0](features, training=training)
        for_masks = {MASK_MAP: maps[MASK_MAP], PIXELS: features[PIXELS]} if self.mask_head else {}
        return for_masks | {
            "logits": by_candidate(maps["logits"], self._scores_per_cell),
            "distances": by_candidate(maps["distances"], self.distances.channels),
            "edges": tf.cast(maps["edges"], tf.float32),
        }

    def predictions(self, outputs: Tensors, extents: tf.Tensor) -> Tensors:
        found = super().predictions(outputs, extents)
        if not self.mask_head:
            return found
        room = self.spec.max_detections
        filled = tf.maximum(tf.reduce_max(found["num_detections"]), 1)
        boxes = found["detection_boxes"][:, :filled] * tf.tile(extents, [1, 2])[:, None] / self.canvas
        masks = tf.reshape(self._masks(outputs, boxes), [-1, filled, MASK_SIDE**2])
        masks *= tf.sequence_mask(found["num_detections"], filled, tf.float32)[..., None]
        padded = tf.pad(masks, [[0, 0], [0, room - filled], [0, 0]])
        return found | {MASKS: tf.reshape(padded, [-1, room, MASK_SIDE, MASK_SIDE])}

    def lite_predictions(self, outputs: Tensors) -> Tensors:
        found = super().lite_predictions(outputs)
        return found | {MASKS: self._masks(outputs, found["detection_boxes"])[None]} if self.mask_head else found

    def _masks(self, outputs: Tensors, boxes: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(mask_logits(self.mask_head, outputs, boxes))

    def boxes(self, outputs: Tensors) -> tf.Tensor:
        return _in_order(self.raw_boxes(outputs))

    def raw_boxes(self, outputs: Tensors) -> tf.Tensor:
        """Distances can be negative, so an untrained cell may put a box's edges the wrong way round."""
        return np.tile(self._centres, 2) + self.distances.in_cells(outputs["distances"]) * (self._strides * OUTWARDS)

    def distances_to(self, boxes: tf.Tensor) -> tf.Tensor:
        """From each cell to the edges of its one of [batch, cell, 4] boxes, in cells."""
        return (boxes - np.tile(self._centres, 2)) / (self._strides * OUTWARDS)

    def tightened(self, boxes: tf.Tensor, classes: tf.Tensor, candidates: tf.Tensor, outputs: Tensors) -> tf.Tensor:
        return self._on_edges(box_ops.vote(boxes, classes, candidates, tf.sigmoid(outputs["logits"])), outputs)

    def _on_edges(self, boxes: tf.Tensor, outputs: Tensors) -> tf.Tensor:
        return _in_order(edges.refine(boxes, outputs["edges"], self.levels[0].stride))

    def lite_offsets(self, outputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Each cell is its own anchor, so offsets are reckoned in cells."""
        before, after = tf.split(self.distances.in_cells(outputs["distances"]), 2, axis=-1)
        offsets = tf.concat([(after - before) / 2, tf.math.log(tf.maximum(before + after, LEAST_SIDE))], axis=-1)
        return offsets, np.hstack([self._centres - self._strides / 2, self._centres + self._strides / 2])


def _in_order(boxes: tf.Tensor) -> tf.Tensor:
    low, high = tf.split(boxes, 2, axis=-1)
    return tf.concat([low, tf.maximum(low, high)], axis=-1)


def _head(filters: int, layers: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """All levels share its kernels, so that each learns from every box. Each has its own normalisation."""
    convolutions = [keras.layers.Conv2D(filters, 3, padding="same", use_bias=False) for _ in range(layers)]

    def on_a_level(x: tf.Tensor) -> tf.Tensor:
        for convolution in convolutions:
            x = activate(convolution(x))
        return x

    return on_a_level
