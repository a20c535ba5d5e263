"""Model Garden's RetinaNet pyramid and heads, with the matching and the loss inside the step."""

from typing import Any, ClassVar

from official.vision.configs import common, decoders, retinanet
from official.vision.modeling.decoders import factory
from official.vision.modeling.heads.dense_prediction_heads import RetinaNetHead
from official.vision.ops.anchor import Anchor

from shardline.vision.models.catalog import Pyramid
from shardline.vision.models.spec import Anchors
from shardline.vision.networks import boxes as box_ops
from shardline.vision.networks.backbones import LEVELS, NORM_MOMENTUM
from shardline.vision.networks.bifpn import BiFPNConfig, DecoderConfig
from shardline.vision.networks.matching import IGNORED, PADDING, match_anchors
from shardline.vision.networks.network import Network, Tensors
from shardline.vision.runtime import keras, tf

CORNERS = [f"image/object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax")]
FLAGS = ["image/object/difficult", "image/object/is_crowd"]
CLASS = "image/object/class/label"
LEAST_VISIBLE = 0.5  # a box that augmentation pushes further out of the picture is ignored
BOX_LOSS_WEIGHT = 2.0
NMS_IOU = 0.5
LEAST_SCORE = 0.01
# On N threads LiteRT's op skips class number N, so the real classes come after this many empty ones.
LITE_EMPTY_CLASSES = 33


def garden_config(pyramid: Pyramid, anchors: Anchors) -> retinanet.RetinaNet:
    return retinanet.RetinaNet(
        min_level=anchors.min_level,
        max_level=anchors.max_level,
        anchor=retinanet.Anchor(
            num_scales=anchors.scales, aspect_ratios=list(anchors.shapes), anchor_size=anchors.size
        ),
        decoder=DecoderConfig(
            type=pyramid.kind,
            fpn=decoders.FPN(num_filters=pyramid.filters, use_separable_conv=pyramid.separable),
            bifpn=BiFPNConfig(num_filters=pyramid.filters, num_repeats=pyramid.repeats),
        ),
        head=retinanet.RetinaNetHead(
            num_convs=pyramid.head_layers, num_filters=pyramid.head_filters, use_separable_conv=pyramid.separable
        ),
        norm_activation=common.NormActivation(
            activation=pyramid.activation, use_sync_bn=False, norm_momentum=NORM_MOMENTUM
        ),
    )


class Detector(Network):
    record_features: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        key: tf.io.FixedLenSequenceFeature([], tf.float32 if key in CORNERS else tf.int64, allow_missing=True)
        for key in [*CORNERS, *FLAGS, CLASS]
    }
    repeat_edges = False  # smeared edges could look like objects that have no box

    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        pyramid, anchors = self.spec.pyramid, self.spec.anchors
        assert pyramid and anchors
        self._levels = [level for level in LEVELS if int(level) >= anchors.min_level]
        self.decoder = factory.build_decoder(
            {level: shapes[level] for level in self._levels}, garden_config(pyramid, anchors)
        )
        self.head = RetinaNetHead(
            anchors.min_level,
            anchors.max_level,
            len(self.class_ids),
            anchors.per_cell,
            num_convs=pyramid.head_layers,
            num_filters=pyramid.head_filters,
            use_separable_conv=pyramid.separable,
            activation=pyramid.activation,
            norm_momentum=NORM_MOMENTUM,
        )
        self.head({level: keras.Input(shape[1:]) for level, shape in self.decoder.output_specs.items()})
        grid = Anchor(
            anchors.min_level, anchors.max_level, anchors.scales, anchors.shapes, anchors.size, self.spec.image_size
        )
        self.anchor_boxes = tf.concat([tf.reshape(boxes, [-1, 4]) for boxes in grid.multilevel_boxes.values()], 0)
        return [self.decoder, self.head]

    @property
    def class_variables(self) -> list[tf.Variable]:
        return list(self.head._classifier.weights[-2:])

    def _reduce(self, maps: Tensors) -> Tensors:
        return {level: maps[level] for level in self._levels}

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        features = {level: tf.cast(feature_map, self.dtype) for level, feature_map in features.items()}
        logits, offsets, _ = self.head(self.decoder(features, training=training), training=training)
        return {"logits": _by_anchor(logits, len(self.class_ids)), "offsets": _by_anchor(offsets, 4)}

    def targets(self, record: Tensors, extent: tf.Tensor, most_boxes: int) -> Tensors:
        boxes = tf.stack([record[key] for key in CORNERS], axis=-1) * tf.tile(extent, [2])
        classes = tf.where(record[FLAGS[0]] + record[FLAGS[1]] > 0, IGNORED, self.class_indices(record[CLASS]))
        missing = most_boxes - tf.size(classes)
        return {
            "boxes": tf.ensure_shape(tf.pad(boxes, [[0, missing], [0, 0]]), [most_boxes, 4]),
            "classes": tf.ensure_shape(tf.pad(classes, [[0, missing]], constant_values=PADDING), [most_boxes]),
        }

    def move_targets(self, targets: Tensors, matrices: tf.Tensor) -> Tensors:
        moved = box_ops.transform(targets["boxes"], matrices)
        boxes = tf.clip_by_value(moved, 0.0, [float(side) for side in self.spec.image_size * 2])
        visible, classes = box_ops.area(boxes), targets["classes"]
        classes = tf.where(visible < LEAST_VISIBLE * box_ops.area(moved), IGNORED, classes)
        return {"boxes": boxes, "classes": tf.where((visible > 0) & (targets["classes"] != PADDING), classes, PADDING)}

    def loss(self, outputs: Tensors, targets: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Quality focal loss and GIoU loss: a score learns how well its box fits, so the best box ranks first."""
        classes, boxes = match_anchors(self.anchor_boxes, targets["boxes"], targets["classes"])
        positive = tf.cast(classes >= 0, tf.float32)
        found = box_ops.decode(outputs["offsets"], self.anchor_boxes)
        iou, giou = box_ops.iou_and_giou(found, box_ops.corners_first(boxes))
        logits = outputs["logits"]
        wanted = tf.one_hot(classes, len(self.class_ids)) * tf.stop_gradient(iou)[..., None]
        focal = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits) * tf.square(wanted - tf.sigmoid(logits))
        class_loss = tf.reduce_sum(focal * tf.cast(classes != IGNORED, tf.float32)[..., None])
        return class_loss + BOX_LOSS_WEIGHT * tf.reduce_sum((1 - giou) * positive), tf.reduce_sum(positive)

    def predictions(self, outputs: Tensors, extents: tf.Tensor) -> Tensors:
        boxes = tf.stack(box_ops.decode(outputs["offsets"], self.anchor_boxes), -1) / tf.tile(extents, [1, 2])[:, None]
        most = self.spec.max_detections
        boxes, scores, indices, counts = tf.image.combined_non_max_suppression(
            tf.clip_by_value(boxes, 0.0, 1.0)[:, :, None],
            tf.sigmoid(outputs["logits"]),
            most,
            most,
            NMS_IOU,
            LEAST_SCORE,
        )
        classes = tf.gather(self.class_ids, tf.cast(indices, tf.int32)) * tf.sequence_mask(counts, most, tf.int32)
        return {
            "detection_boxes": boxes,
            "detection_scores": scores,
            "detection_classes": classes,
            "num_detections": counts,
        }

    def lite_predictions(self, outputs: Tensors) -> Tensors:
        """LiteRT's own op decodes and suppresses boxes, and stays in float32 when the network is quantised."""
        most, class_ids = self.spec.max_detections, [0] * LITE_EMPTY_CLASSES + self.class_ids
        attributes = {
            "num_classes": f"i: {len(class_ids)}",
            "max_detections": f"i: {most}",
            "detections_per_class": f"i: {most}",
            "max_classes_per_detection": "i: 1",
            "use_regular_nms": "b: true",
            "nms_score_threshold": f"f: {LEAST_SCORE}",
            "nms_iou_threshold": f"f: {NMS_IOU}",
        } | {f"{part}_scale": "f: 1" for part in "yxhw"}
        described = " ".join(f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items())

        @tf.function(experimental_implements=f'name: "TFLite_Detection_PostProcess" {described}', autograph=False)
        def post_process(offsets: tf.Tensor, scores: tf.Tensor, anchors: tf.Tensor) -> tuple[tf.Tensor, ...]:
            # Only the shapes matter: the converter puts the op in this function's place.
            return tf.zeros([1, most, 4]), tf.zeros([1, most]), tf.zeros([1, most]), tf.zeros([1])

        with tf.init_scope():
            low, high = tf.split(self.anchor_boxes / [float(side) for side in self.spec.image_size * 2], 2, axis=-1)
            anchors = tf.concat([(low + high) / 2, high - low], axis=-1).numpy()
        scores = tf.pad(tf.sigmoid(outputs["logits"]), [[0, 0], [0, 0], [LITE_EMPTY_CLASSES, 0]])
        boxes, indices, scores, count = post_process(outputs["offsets"], scores, tf.constant(anchors))
        return {
            "detection_boxes": boxes,
            "detection_scores": scores,
            "detection_classes": tf.gather(class_ids, tf.cast(indices, tf.int32)),
            "num_detections": tf.cast(count, tf.int32),
        }


def _by_anchor(levels: Tensors, width: int) -> tf.Tensor:
    rows = [tf.reshape(level, [-1, level.shape[1:].num_elements() // width, width]) for level in levels.values()]
    return tf.cast(tf.concat(rows, axis=1), tf.float32)
