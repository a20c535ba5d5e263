"""A detector's targets: "boxes" in pixels of the canvas, and their "classes".

Images have different numbers of boxes, and a step has one shape. Boxes are augmented in batches as wide as their own
most crowded image. Only on its way into the step is a batch padded to the most crowded image of all, and the losses
pass over that padding.
"""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from shardline.models.networks.boxes import area
from shardline.models.networks.detector import Detector
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.training.batch import Batch
from shardline.training.targets.targets import LookUp, Targets

CORNERS = [f"image/object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax")]
DIFFICULT = "image/object/difficult"
CROWD = "image/object/is_crowd"
CLASS = "image/object/class/label"
PADDING = -1  # in place of a box's class: there is no box
IGNORED = -2  # in place of a box's class: it is neither object nor background
LEAST_VISIBLE = 0.5  # a box that augmentation pushes further out of the image is ignored


class BoxTargets(Targets):
    record_features: ClassVar[dict[str, Any]] = {
        key: tf.io.FixedLenSequenceFeature([], tf.float32 if key in CORNERS else tf.int64, allow_missing=True)
        for key in [*CORNERS, DIFFICULT, CROWD, CLASS]
    }
    repeat_edges = False  # smeared edges could look like objects that have no box

    network: Detector

    def parse(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        boxes = tf.stack([record[key] for key in CORNERS], axis=-1) * tf.tile(extent, [2])
        classes = tf.where(record[DIFFICULT] + record[CROWD] > 0, IGNORED, self._class_indices(record[CLASS]))
        missing = tf.maximum(1 - tf.size(classes), 0)  # an image without boxes gets one of padding
        return {
            "boxes": tf.ensure_shape(tf.pad(boxes, [[0, missing], [0, 0]]), [None, 4]),
            "classes": tf.ensure_shape(tf.pad(classes, [[0, missing]], constant_values=PADDING), [None]),
        }

    def move(self, targets: Tensors, matrices: tf.Tensor) -> Tensors:
        transform = _transform_ellipses if self.network.turns_boxes_as_ellipses else _transform
        region = tf.constant([0, 0, *self.network.spec.image_size], tf.float32)
        return cut_targets(transform(targets["boxes"], matrices), targets["classes"], region)

    def in_batches(self, examples: tf.data.Dataset, size: int, drop_remainder: bool = True) -> tf.data.Dataset:
        fillers = tf.nest.map_structure(lambda spec: tf.zeros([], spec.dtype), examples.element_spec)
        fillers["targets"]["classes"] = PADDING
        return examples.padded_batch(size, padding_values=fillers, drop_remainder=drop_remainder)

    def signature(self, batch: Batch) -> Batch:
        images = len(batch["extents"])
        targets = {"boxes": tf.TensorSpec([images, None, 4]), "classes": tf.TensorSpec([images, None], tf.int32)}
        return super().signature(batch) | {"targets": targets}

    def pad(self, batch: Batch, room: int) -> Batch:
        targets = batch["targets"]
        shape = [batch["extents"].shape[0], room]
        missing = room - tf.shape(targets["classes"])[1]
        boxes = tf.pad(targets["boxes"], [[0, 0], [0, missing], [0, 0]])
        classes = tf.pad(targets["classes"], [[0, 0], [0, missing]], constant_values=PADDING)
        padded = {"boxes": tf.ensure_shape(boxes, [*shape, 4]), "classes": tf.ensure_shape(classes, shape)}
        return batch | {"targets": targets | padded}

    def in_memory(self, batches: Iterable[dict[str, np.ndarray]]) -> LookUp:
        """End to end, without their padding."""
        parts = []
        for batch in batches:
            is_real = batch["classes"] != PADDING
            parts.append((batch["boxes"][is_real], batch["classes"][is_real], is_real.sum(axis=1)))
        all_boxes, all_classes, counts = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum(counts) - counts

        def look_up(images: list[int]) -> Tensors:
            places = np.arange(max(counts[images].max(), 1))
            is_real = places < counts[images, None]
            rows = (starts[images, None] + places)[is_real]
            boxes = np.zeros((*is_real.shape, 4), np.float32)
            classes = np.full(is_real.shape, PADDING, np.int32)
            boxes[is_real] = all_boxes[rows]
            classes[is_real] = all_classes[rows]
            return {"boxes": boxes, "classes": classes}

        return look_up


def cut_targets(boxes: tf.Tensor, classes: tf.Tensor, region: tf.Tensor) -> Tensors:
    """What is left of the boxes inside `region`."""
    low, high = tf.split(region, 2, axis=-1)
    inside = tf.minimum(tf.maximum(boxes, tf.concat([low, low], axis=-1)), tf.concat([high, high], axis=-1))
    visible = area(inside)
    remains = (visible > 0) & (classes != PADDING)
    classes = tf.where(visible < LEAST_VISIBLE * area(boxes), IGNORED, classes)
    return {"boxes": inside, "classes": tf.where(remains, classes, PADDING)}


def _transform(boxes: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """The upright boxes around [batch, box, 4] moved by [batch, 2, 3] matrices, which act on (x, y, 1)."""
    ys = tf.gather(boxes, [0, 0, 2, 2], axis=-1)
    xs = tf.gather(boxes, [1, 3, 1, 3], axis=-1)
    rows = matrices[:, :, :, None, None]
    xs, ys = (rows[:, axis, 0] * xs + rows[:, axis, 1] * ys + rows[:, axis, 2] for axis in (0, 1))
    return tf.stack([tf.reduce_min(ys, -1), tf.reduce_min(xs, -1), tf.reduce_max(ys, -1), tf.reduce_max(xs, -1)], -1)


def _transform_ellipses(boxes: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """As `_transform`, for objects that do not reach their box's corners. Their boxes hardly grow when turned."""
    ys, xs = tf.unstack((boxes[..., :2] + boxes[..., 2:]) / 2, axis=-1)
    half_heights, half_widths = tf.unstack((boxes[..., 2:] - boxes[..., :2]) / 2, axis=-1)
    starts = []
    ends = []
    for axis in (1, 0):
        of_x, of_y, shift = tf.split(matrices[:, axis], 3, axis=-1)
        centre = of_x * xs + of_y * ys + shift
        reach = tf.sqrt(tf.square(of_x * half_widths) + tf.square(of_y * half_heights))
        starts.append(centre - reach)
        ends.append(centre + reach)
    return tf.stack(starts + ends, axis=-1)
