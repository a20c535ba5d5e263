"""What all detectors share: how scored boxes become detections."""

from abc import abstractmethod

from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf

LEAST_SCORE = 0.01
LEAST_SIDE = 0.1  # pixels
USUAL_DETECTIONS = 100
# On N threads LiteRT's op skips class number N, so the real classes come after this many empty ones.
LITE_EMPTY_CLASSES = 33


class Detector(Network):
    """Its outputs hold "logits" of shape [batch, candidate, class]. A candidate is an anchor, a cell or a query."""

    least_score = LEAST_SCORE
    nms_iou = 0.5  # of two boxes of a class that overlap more, the one with the lower score is dropped
    turns_boxes_as_ellipses = False  # in augmentation
    tightens_boxes = False  # those that were kept go through `tightened`

    @abstractmethod
    def boxes(self, outputs: Tensors) -> tf.Tensor:
        """Each candidate's box in pixels, of shape [batch, candidate, 4]."""

    def pooled(self, features: Tensors) -> tf.Tensor:
        deepest = max(name for name in features if name.isdecimal())
        return tf.reduce_mean(tf.cast(features[deepest], tf.float32), axis=[1, 2])

    def lite_offsets(self, outputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """The same boxes as LiteRT wants them: Faster R-CNN offsets, and the constant boxes that they start from."""
        boxes = self.boxes(outputs)
        with tf.init_scope():  # the caller reads its value while tracing
            whole_canvas = tf.constant([[0, 0, *self.spec.image_size]] * boxes.shape[1], tf.float32)
        low, high = tf.split(boxes, 2, axis=-1)
        size = self.canvas[:2]
        sides = tf.maximum(high - low, LEAST_SIDE) / size
        return tf.concat([(low + high) / 2 / size - 0.5, tf.math.log(sides)], axis=-1), whole_canvas

    def tightened(self, boxes: tf.Tensor, classes: tf.Tensor, candidates: tf.Tensor, outputs: Tensors) -> tf.Tensor:
        """Better places for the kept boxes, which have these class indices. They and the candidates are in pixels."""
        return boxes

    @property
    def canvas(self) -> list[float]:
        """The input's height and width, once for each pair of corners."""
        return [float(side) for side in self.spec.image_size * 2]

    def predictions(self, outputs: Tensors, extents: tf.Tensor) -> Tensors:
        scale = tf.tile(extents, [1, 2])[:, None]
        candidates = tf.clip_by_value(self.boxes(outputs) / scale, 0.0, 1.0)
        most = self.spec.max_detections
        boxes, scores, indices, counts = tf.image.combined_non_max_suppression(
            candidates[:, :, None],
            tf.sigmoid(outputs["logits"]),
            max_output_size_per_class=most,
            max_total_size=most,
            iou_threshold=self.nms_iou,
            score_threshold=self.least_score,
        )
        indices = tf.cast(indices, tf.int32)
        is_filled = tf.sequence_mask(counts, most)
        if self.tightens_boxes:
            boxes = self._tightened_rows(boxes * scale, indices, counts, candidates * scale, outputs)
            boxes = tf.clip_by_value(boxes / scale, 0.0, 1.0) * tf.cast(is_filled, tf.float32)[..., None]
        classes = tf.gather(self.class_ids, indices)
        return {
            "detection_boxes": boxes,
            "detection_scores": scores,
            "detection_classes": tf.where(is_filled, classes, 0),
            "num_detections": counts,
        }

    def _tightened_rows(
        self, boxes: tf.Tensor, classes: tf.Tensor, counts: tf.Tensor, candidates: tf.Tensor, outputs: Tensors
    ) -> tf.Tensor:
        """A model with room for a crowd works only on the filled rows, or every image would pay for that room."""
        room = boxes.shape[1]
        if room <= USUAL_DETECTIONS:
            return self.tightened(boxes, classes, candidates, outputs)
        filled = tf.maximum(tf.reduce_max(counts), 1)
        tight = self.tightened(boxes[:, :filled], classes[:, :filled], candidates, outputs)
        return tf.reshape(tf.pad(tight, [[0, 0], [0, room - filled], [0, 0]]), [-1, room, 4])

    def lite_predictions(self, outputs: Tensors) -> Tensors:
        """LiteRT's own op decodes and suppresses boxes, and stays in float32 when the network is quantised."""
        most = self.spec.max_detections
        class_ids = [0] * LITE_EMPTY_CLASSES + self.class_ids
        op = _lite_op(len(class_ids), most, self.least_score, self.nms_iou)

        @tf.function(experimental_implements=op, autograph=False)
        def post_process(offsets: tf.Tensor, scores: tf.Tensor, anchors: tf.Tensor) -> tuple[tf.Tensor, ...]:
            # Only the shapes matter: the converter puts the op in this function's place.
            return tf.zeros([1, most, 4]), tf.zeros([1, most]), tf.zeros([1, most]), tf.zeros([1])

        offsets, anchor_boxes = self.lite_offsets(outputs)
        with tf.init_scope():
            low, high = tf.split(tf.cast(anchor_boxes, tf.float32) / self.canvas, 2, axis=-1)
            centres_and_sides = tf.concat([(low + high) / 2, high - low], axis=-1).numpy()
        candidate_scores = tf.pad(tf.sigmoid(outputs["logits"]), [[0, 0], [0, 0], [LITE_EMPTY_CLASSES, 0]])
        boxes, indices, scores, count = post_process(offsets, candidate_scores, tf.constant(centres_and_sides))
        indices = tf.cast(indices, tf.int32)
        if self.tightens_boxes:
            classes = tf.maximum(indices - LITE_EMPTY_CLASSES, 0)
            boxes = self.tightened(boxes * self.canvas, classes, self.boxes(outputs), outputs) / self.canvas
        return {
            "detection_boxes": boxes,
            "detection_scores": scores,
            "detection_classes": tf.gather(class_ids, indices),
            "num_detections": tf.cast(count, tf.int32),
        }


def _lite_op(classes: int, max_detections: int, least_score: float, nms_iou: float) -> str:
    """LiteRT's post-processing op with its attributes, in protobuf text."""
    attributes = {
        "num_classes": f"i: {classes}",
        "max_detections": f"i: {max_detections}",
        "detections_per_class": f"i: {max_detections}",
        "max_classes_per_detection": "i: 1",
        "use_regular_nms": "b: true",
        "nms_score_threshold": f"f: {least_score}",
        "nms_iou_threshold": f"f: {nms_iou}",
    }
    attributes |= {f"{part}_scale": "f: 1" for part in "yxhw"}
    described = " ".join(f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items())
    return f'name: "TFLite_Detection_PostProcess" {described}'


def by_candidate(levels: Tensors, width: int) -> tf.Tensor:
    """The maps of all levels as one float32 tensor of shape [batch, candidate, width]."""
    rows = [tf.reshape(level, [-1, level.shape[1:].num_elements() // width, width]) for level in levels.values()]
    return tf.cast(tf.concat(rows, axis=1), tf.float32)
