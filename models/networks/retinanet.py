"""Model Garden's RetinaNet pyramid and heads."""

from official.vision.modeling.decoders.fpn import FPN
from official.vision.modeling.heads.dense_prediction_heads import RetinaNetHead
from official.vision.ops.anchor import Anchor

from shardline.models.networks import boxes as box_ops
from shardline.models.networks.bifpn import BiFPN
from shardline.models.networks.detector import Detector, by_candidate
from shardline.models.networks.network import NORM_MOMENTUM, Tensors
from shardline.models.runtime import keras, tf


class RetinaNet(Detector):
    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        pyramid = self.spec.pyramid
        anchors = self.spec.anchors
        assert pyramid and anchors
        self.levels_read = [level for level in self.family.strides if int(level) >= anchors.min_level]
        used_shapes = {level: shapes[level] for level in self.levels_read}
        shared = {
            "use_separable_conv": pyramid.separable,
            "activation": pyramid.activation,
            "norm_momentum": NORM_MOMENTUM,
        }
        if pyramid.kind == "bifpn":
            self.decoder = BiFPN(used_shapes, range(anchors.min_level, anchors.max_level + 1), pyramid)
        else:
            self.decoder = FPN(used_shapes, anchors.min_level, anchors.max_level, pyramid.filters, **shared)
        self.head = RetinaNetHead(
            anchors.min_level,
            anchors.max_level,
            len(self.class_ids),
            anchors.per_cell,
            num_convs=pyramid.head_layers,
            num_filters=pyramid.head_filters,
            **shared,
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

    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        return {level: maps[level] for level in self.levels_read}

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        features = {level: tf.cast(feature_map, self.dtype) for level, feature_map in features.items()}
        logits, offsets, _ = self.head(self.decoder(features, training=training), training=training)
        return {"logits": by_candidate(logits, len(self.class_ids)), "offsets": by_candidate(offsets, 4)}

    def boxes(self, outputs: Tensors) -> tf.Tensor:
        return tf.stack(box_ops.decode(outputs["offsets"], self.anchor_boxes), axis=-1)

    def lite_offsets(self, outputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        return outputs["offsets"], self.anchor_boxes
