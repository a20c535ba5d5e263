"""A dense detector finds the objects, and a classifier names each from a small crop.

Frozen features find objects well, but do not tell fine-grained classes apart. A network that learns to do so needs only
the crop, which is a tenth of an image's work and shows every object at one size.
"""

from collections.abc import Callable

import numpy as np

from shardline.models.backbones.backbone import Assignments
from shardline.models.networks import boxes as box_ops
from shardline.models.networks.dense.crops import cut_crops
from shardline.models.networks.dense.detector import DenseDetector
from shardline.models.networks.detector import LEAST_SCORE, Detector
from shardline.models.networks.network import NORM_MOMENTUM, Tensors, adapt_to_short_runs
from shardline.models.runtime import keras, tf

IMAGE = "image"  # among the features: the input itself, from which crops are cut
CROP_SIDE = 64
CROP_LEVEL = "4"  # on so small an input, the last level would triple the weights for four cells
CROP_RATE = 0.4  # the classifier's learning rate, as a share of the first stage's
LEAST_PROBABILITY = 1e-6
LIKELY_OBJECT = 0.1  # the objectness from which a box is worth a crop, past the usual number of proposals

# From [batch, cell, 4] boxes, their [batch, cell, 1] scores, the score that each row of the result needs, and an IoU,
# to the boxes that remain and their [batch, row] scores, the best first.
Suppression = Callable[[tf.Tensor, tf.Tensor, np.ndarray, float], tuple[tf.Tensor, tf.Tensor]]


class TwoStageDetector(DenseDetector):
    tightens_boxes = False  # its proposals have been tightened already

    @property
    def _scores_per_cell(self) -> int:
        return 1  # every box teaches what an object is, whatever its class

    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        self._crop_backbone = self.family.build((CROP_SIDE, CROP_SIDE), garden_layout=False, for_detection=False)
        backbone = self._crop_backbone.model
        adapt_to_short_runs(backbone)
        x = keras.layers.GlobalAveragePooling2D()(backbone.output[CROP_LEVEL])
        x = keras.layers.BatchNormalization(momentum=NORM_MOMENTUM)(x)
        self._namer = keras.layers.Dense(len(self.class_ids), kernel_initializer="zeros", dtype="float32")
        self._crop_classifier = keras.Model(backbone.input, self._namer(x))
        return [*super()._build_top(shapes), self._crop_classifier]

    def load_top(self, file: str) -> Assignments:
        """The classifier starts as a copy of the backbone."""
        return self.family.load(self._crop_backbone, file)

    @property
    def class_variables(self) -> list[tf.Variable]:
        return list(self._namer.weights)

    @property
    def slower_variables(self) -> tuple[list[tf.Variable], float]:
        return list(self._crop_classifier.trainable_weights), CROP_RATE

    def features(self, images: tf.Tensor, training: bool = False) -> Tensors:
        return super().features(images, training) | {IMAGE: images}

    def feature_shapes(self) -> dict[str, list[int]]:
        return super().feature_shapes() | {IMAGE: [*self.spec.image_size, 3]}

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        """In training, those of the first stage. Otherwise the "boxes" and "logits" of its proposals.

        There are rows for a crowd, but only those that are filled cost a crop.
        """
        cells = self._cells(features, training)
        if training:
            return cells
        boxes, objectness, filled = self._proposals(cells, _suppress)
        return _scored(boxes, objectness * self._name(features[IMAGE], boxes, tf.range(filled)))

    def static_outputs(self, features: Tensors) -> Tensors:
        """Loops take the place of shapes that vary. An ONNX export could not quantise the weights inside one."""
        boxes, objectness, filled = self._proposals(self._cells(features, training=False), _suppress_in_a_loop)
        count = self.spec.proposals

        def name_more(done: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return done + count, scores + objectness * self._name(features[IMAGE], boxes, done + tf.range(count))

        unnamed = objectness * tf.zeros([len(self.class_ids)])
        _, scores = tf.while_loop(lambda done, _: done < filled, name_more, (0, unnamed))
        return _scored(boxes, scores)

    def _cells(self, features: Tensors, training: bool) -> Tensors:
        return super().outputs({name: values for name, values in features.items() if name != IMAGE}, training)

    def _proposals(self, cells: Tensors, suppress: Suppression) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """[batch, row, 4] boxes, their [batch, row, 1] objectness, and the rows that the most crowded image fills."""
        assert self.spec.proposals
        candidates = super().boxes(cells)
        scores = tf.sigmoid(cells["logits"])
        is_usual = np.arange(self.spec.max_detections) < self.spec.proposals
        least_scores = np.where(is_usual, LEAST_SCORE, LIKELY_OBJECT).astype(np.float32)
        boxes, objectness = suppress(candidates, scores, least_scores, self.nms_iou)
        is_filled = objectness > least_scores
        boxes = box_ops.vote(boxes, tf.zeros_like(objectness, tf.int32), candidates, scores)
        filled = tf.maximum(tf.reduce_max(tf.reduce_sum(tf.cast(is_filled, tf.int32), axis=1)), 1)
        return self._on_edges(boxes, cells), tf.where(is_filled, objectness, 0.0)[..., None], filled

    def _name(self, images: tf.Tensor, boxes: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """The [batch, box, class] probabilities of these rows of the boxes, and 0 for the others."""
        choice = tf.one_hot(rows, boxes.shape[1])
        logits = self.crop_logits(cut_crops(images, choice @ boxes, CROP_SIDE), training=False)
        probabilities = tf.reshape(tf.nn.softmax(logits), [-1, tf.shape(rows)[0], len(self.class_ids)])
        return tf.transpose(choice) @ probabilities

    def crop_logits(self, crops: tf.Tensor, training: bool) -> tf.Tensor:
        return self._crop_classifier(self._scaled(crops, self.family.scaling), training=training)

    def boxes(self, outputs: Tensors) -> tf.Tensor:
        return outputs["boxes"]

    lite_offsets = Detector.lite_offsets  # its candidates are no cells


def _scored(boxes: tf.Tensor, scores: tf.Tensor) -> Tensors:
    scores = tf.clip_by_value(scores, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return {"boxes": boxes, "logits": tf.math.log(scores / (1 - scores))}


def _suppress(boxes: tf.Tensor, scores: tf.Tensor, least_scores: np.ndarray, iou: float) -> tuple[tf.Tensor, tf.Tensor]:
    rows = len(least_scores)
    kept, kept_scores, _, _ = tf.image.combined_non_max_suppression(
        boxes[:, :, None], scores, rows, rows, iou, float(least_scores.min()), clip_boxes=False
    )
    return kept, kept_scores


def _suppress_in_a_loop(
    boxes: tf.Tensor, scores: tf.Tensor, least_scores: np.ndarray, iou: float
) -> tuple[tf.Tensor, tf.Tensor]:
    rows = len(least_scores)
    corners = box_ops.corners_first(boxes)

    def goes_on(row: tf.Tensor, left: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(left) > tf.gather(np.append(least_scores, np.float32(1)), row)

    def keep_best(row: tf.Tensor, left: tf.Tensor, kept: tf.Tensor) -> tuple[tf.Tensor, ...]:
        best = tf.one_hot(tf.argmax(left, axis=1, output_type=tf.int32), boxes.shape[1])
        box = best[:, None] @ boxes
        ious, _ = box_ops.iou_and_giou(corners, box_ops.corners_first(box))
        kept += tf.one_hot(row, rows)[:, None] * tf.concat([box, best[:, None] @ left[..., None]], axis=-1)
        return row + 1, left * tf.cast(ious <= iou, tf.float32) * (1 - best), kept

    nothing = tf.zeros([tf.shape(boxes)[0], rows, 5])
    _, _, kept = tf.while_loop(goes_on, keep_best, (0, scores[..., 0], nothing))
    return kept[..., :4], kept[..., 4]
