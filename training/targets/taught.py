"""A student's targets: its task's, and the "teacher"'s features of the plain image, which move with the image."""

import math
from functools import cache

import numpy as np

from shardline.models.networks.network import Tensors
from shardline.models.networks.student import LEVEL, taught_shape
from shardline.models.runtime import tf
from shardline.training.targets.targets import Targets

TEACHER = "teacher"
TEACHER_KEY = "image/teacher/features"  # in a record: the bytes of an int8 array in `taught_shape`
_FEATURE = {TEACHER_KEY: tf.io.FixedLenFeature([], tf.string, default_value="")}  # eval images have none


class Taught(Targets):
    """Goes before a task's own targets, as a base class."""

    def parse(self, record: Tensors, extent: tf.Tensor) -> Tensors:
        shape = taught_shape(self.network.spec.task, self.network.spec.image_size)
        values = tf.io.decode_raw(record[TEACHER_KEY], tf.int8, fixed_length=math.prod(shape))
        return super().parse(record, extent) | {TEACHER: tf.reshape(values, shape)}  # type: ignore[safe-super]

    def move(self, targets: Tensors, matrices: tf.Tensor) -> Tensors:
        moved = super().move(targets, matrices)
        return moved | {TEACHER: _moved(targets[TEACHER], matrices)} if self.network.spec.has_boxes else moved


@cache
def with_teacher(own: type[Targets]) -> type[Targets]:
    return type(f"Taught{own.__name__}", (Taught, own), {"record_features": own.record_features | _FEATURE})


def _moved(maps: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """Each cell takes the one that its centre came from, and zeros if that lay outside the image."""
    images, rows, columns, _ = maps.shape
    centres = (np.indices((rows, columns), np.float32)[::-1].reshape(2, -1) + 0.5) * 2**LEVEL
    sources = tf.linalg.inv(matrices[..., :2]) @ (centres - matrices[..., 2:])
    xs, ys = tf.unstack(tf.cast(tf.floor(sources / 2**LEVEL), tf.int32), axis=1)
    is_inside = (xs >= 0) & (xs < columns) & (ys >= 0) & (ys < rows)
    cells = tf.reshape(tf.cast(maps, tf.float32), [images, rows * columns, -1])
    moved = tf.gather(cells, tf.where(is_inside, ys * columns + xs, 0), batch_dims=1)
    return tf.reshape(tf.where(is_inside[..., None], moved, 0.0), maps.shape)
