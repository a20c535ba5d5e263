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
    columns: ClassVar[tuple[str, ...]] = ("boxes", "classes")  # the targets that have a row for each object

    network: Detector

    def _objects(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        boxes = tf.stack([record[key] for key in CORNERS], axis=-1) * tf.tile(extent, [2])
        classes = tf.where(record[DIFFICULT] + record[CROWD] > 0, IGNORED, self._class_indices(record[CLASS]))
        return {"boxes": boxes, "classes": classes}

    def parse(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        objects = self._objects(record, extent)
        missing = tf.maximum(1 - tf.size(objects["classes"]), 0)  # an image without boxes gets one of padding
        return {name: _padded(name, column, 0, missing) for name, column in objects.items()}

    def move(self, targets: Tensors, matrices: tf.Tensor) -> Tensors:
        transform = _transform_ellipses if self.network.turns_boxes_as_ellipses else _transform
        region = tf.constant([0, 0, *self.network.spec.image_size], tf.float32)
        return targets | cut_targets(transform(targets["boxes"], matrices), targets["classes"], region)

    def shift(self, objects: Tensors, down_and_across: tf.Tensor) -> Tensors:
        """A batch's `columns`, after each image was moved by its own number of pixels."""
        return objects | {"boxes": objects["boxes"] + tf.tile(down_and_across, [1, 2])[:, None]}

    def in_batches(self, examples: tf.data.Dataset, size: int, drop_remainder: bool = True) -> tf.data.Dataset:
        fillers = tf.nest.map_structure(lambda spec: tf.zeros([], spec.dtype), examples.element_spec)
        fillers["targets"]["classes"] = PADDING
        return examples.padded_batch(size, padding_values=fillers, drop_remainder=drop_remainder)

    def signature(self, batch: Batch) -> Batch:
        signature = super().signature(batch)
        for name in self.columns:
            images, _, *row = batch["targets"][name].shape
            signature["targets"][name] = tf.TensorSpec([images, None, *row], signature["targets"][name].dtype)
        return signature

    def pad(self, batch: Batch, room: int) -> Batch:
        targets = dict(batch["targets"])
        missing = room - tf.shape(targets["classes"])[1]
        for name in filter(targets.__contains__, self.columns):  # augmentation may have used some up
            shape = [batch["extents"].shape[0], room, *targets[name].shape[2:]]
            targets[name] = tf.ensure_shape(_padded(name, targets[name], 1, missing), shape)
        return batch | {"targets": targets}

    def in_memory(self, batches: Iterable[dict[str, np.ndarray]]) -> LookUp:
        """End to end, without their padding."""
        parts = []
        for batch in batches:
            is_real = batch["classes"] != PADDING
            parts.append((is_real.sum(axis=1), *(batch[name][is_real] for name in self.columns)))
        counts, *columns = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum(counts) - counts

        def look_up(images: list[int]) -> Tensors:
            places = np.arange(max(counts[images].max(), 1))
            is_real = places < counts[images, None]
            rows = (starts[images, None] + places)[is_real]
            targets = {}
            for name, column in zip(self.columns, columns, strict=True):
                targets[name] = np.full((*is_real.shape, *column.shape[1:]), _filler(name), column.dtype)
                targets[name][is_real] = column[rows]
            return targets

        return look_up


def _filler(name: str) -> int:
    return PADDING if name == "classes" else 0


def _padded(name: str, column: tf.Tensor, axis: int, rows: tf.Tensor) -> tf.Tensor:
    paddings = [[0, rows if own == axis else 0] for own in range(column.shape.rank)]
    shape = [None if own == axis else length for own, length in enumerate(column.shape)]
    return tf.ensure_shape(tf.pad(column, paddings, constant_values=_filler(name)), shape)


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
