"""A dense detector finds the objects, and a classifier names each from a small crop.

Frozen features find objects well, but do not tell fine-grained classes apart. A network that learns to do so needs only
the crop, which is a tenth of an image's work and shows every object at one size.
"""

from shardline.vision.backbones.backbone import Assignments
from shardline.vision.networks import boxes as box_ops
from shardline.vision.networks.dense.crops import cut_crops
from shardline.vision.networks.dense.detector import LEAST_SIDE, DenseDetector
from shardline.vision.networks.network import NORM_MOMENTUM, Tensors, adapt_to_short_runs
from shardline.vision.runtime import keras, tf

IMAGE = "image"  # among the features: the input itself, from which crops are cut
CROP_SIDE = 64
CROP_LEVEL = "4"  # on so small an input, the last level would triple the weights for four cells
CROP_RATE = 0.4  # the classifier's learning rate, as a share of the first stage's
LABEL_SMOOTHING = 0.1
LEAST_PROBABILITY = 1e-6


class TwoStageDetector(DenseDetector):
    """In training, its targets also hold "crops" of the true boxes and their "crop_classes"."""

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
        """In training, those of the first stage. Otherwise the "boxes" and "logits" of its best proposals."""
        cells = super().outputs({name: values for name, values in features.items() if name != IMAGE}, training)
        if training:
            return cells
        assert self.spec.proposals
        boxes, objectness = propose(
            super().boxes(cells), tf.sigmoid(cells["logits"]), self.spec.proposals, self.nms_iou
        )
        boxes = self._on_edges(boxes, cells)
        probabilities = tf.nn.softmax(self._crop_logits(cut_crops(features[IMAGE], boxes, CROP_SIDE), training=False))
        scores = objectness * tf.reshape(probabilities, [-1, self.spec.proposals, len(self.class_ids)])
        scores = tf.clip_by_value(scores, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return {"boxes": boxes, "logits": tf.math.log(scores / (1 - scores))}

    def _crop_logits(self, crops: tf.Tensor, training: bool) -> tf.Tensor:
        mean, deviation = self.family.scaling
        scaled = (tf.cast(crops, tf.float32) - mean) * [1 / value for value in deviation]
        return self._crop_classifier(tf.cast(scaled, self.dtype), training=training)

    def boxes(self, outputs: Tensors) -> tf.Tensor:
        return outputs["boxes"]

    def lite_offsets(self, outputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.init_scope():  # the caller reads its value while tracing
            whole_canvas = tf.constant([[0, 0, *self.spec.image_size]] * outputs["boxes"].shape[1], tf.float32)
        low, high = tf.split(outputs["boxes"], 2, axis=-1)
        size = self.canvas[:2]
        sides = tf.maximum(high - low, LEAST_SIDE) / size
        return tf.concat([(low + high) / 2 / size - 0.5, tf.math.log(sides)], axis=-1), whole_canvas

    def loss(self, outputs: Tensors, targets: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        as_one_class = tf.minimum(targets["classes"], 0)  # padding and ignored boxes are negative, and stay so
        total, count = super().loss(outputs, {"boxes": targets["boxes"], "classes": as_one_class})
        classes = tf.reshape(targets["crop_classes"], [-1])
        logits = self._crop_logits(tf.reshape(targets["crops"], [-1, CROP_SIDE, CROP_SIDE, 3]), training=True)
        losses = keras.losses.categorical_crossentropy(
            tf.one_hot(classes, len(self.class_ids)), logits, from_logits=True, label_smoothing=LABEL_SMOOTHING
        )
        crop_loss = tf.reduce_mean(tf.where(classes >= 0, losses, 0.0))
        return total + crop_loss * tf.maximum(count, 1.0), count  # the step divides by the count


def propose(boxes: tf.Tensor, scores: tf.Tensor, count: int, nms_iou: float) -> tuple[tf.Tensor, tf.Tensor]:
    """Suppression and box voting with static shapes: the best `count` of [batch, cell, 4], scored by [batch, cell, 1].

    Where fewer boxes remain, the rest have a score of 0.
    """
    corners = box_ops.corners_first(boxes)
    scores = scores[..., 0]
    left = scores
    kept_boxes = []
    kept_scores = []
    for _ in range(count):
        best = tf.one_hot(tf.argmax(left, axis=1, output_type=tf.int32), boxes.shape[1])
        ious, _ = box_ops.iou_and_giou(corners, box_ops.corners_first(best[:, None] @ boxes))
        votes = tf.square(scores) * tf.cast(ious > box_ops.VOTING_IOU, tf.float32) + LEAST_PROBABILITY * best
        kept_boxes.append((votes / tf.reduce_sum(votes, axis=1, keepdims=True))[:, None] @ boxes)
        kept_scores.append(tf.reduce_max(left, axis=1, keepdims=True))
        left *= tf.cast(ious <= nms_iou, tf.float32) * (1 - best)
    return tf.concat(kept_boxes, axis=1), tf.stack(kept_scores, axis=1)
