"""Students: networks that also learn to give a teacher's features (Romero et al., 2015). They serve like any other."""

from shardline.core.data.dataset import Family, TaskName
from shardline.core.images import Size
from shardline.models.networks.classifier import Classifier
from shardline.models.networks.dense.detector import DenseDetector
from shardline.models.networks.network import Network, Tensors, upsample
from shardline.models.runtime import keras, tf
from shardline.tasks import TASKS

LEVEL = 4  # at whose cells a detector is taught
CHANNELS = {"detection": 64, "classification": 256}


def taught_shape(task: TaskName, image_size: Size) -> tuple[int, int, int]:
    """The rows, columns and channels of the teacher's features for one image."""
    rows, columns = (side // 2**LEVEL if TASKS[task].has_boxes else 1 for side in image_size)
    return rows, columns, CHANNELS[TASKS[task].family]


class Student(Network):
    """In training, its outputs include "mimicked", in `taught_shape`."""

    _mimic: keras.Model  # from some of the features, by name

    def _with_mimicked(self, outputs: Tensors, features: Tensors, training: bool) -> Tensors:
        if not training:
            return outputs
        mimicked = self._mimic({name: features[name] for name in self._mimic.input}, training=True)
        return outputs | {"mimicked": tf.cast(mimicked, tf.float32)}


class StudentClassifier(Student, Classifier):
    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        content = keras.Input(self._feature_shapes(shapes)[1], dtype=self.dtype)
        self._mimic = keras.Model({"content": content}, _projected(content[:, None, None], "classification"))
        return [*super()._build_top(shapes), self._mimic]

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        return self._with_mimicked(super().outputs(features, training), features, training)


class StudentDetector(Student, DenseDetector):
    def _build_top(self, shapes: dict[str, tf.TensorShape]) -> list[keras.layers.Layer]:
        top = super()._build_top(shapes)
        maps = {level: keras.Input(shapes[level][1:], dtype=self.dtype) for level in (str(LEVEL), str(LEVEL + 1))}
        fine, coarse = (_projected(values, "detection") for values in maps.values())
        self._mimic = keras.Model(maps, fine + upsample(coarse))
        return [*top, self._mimic]

    def outputs(self, features: Tensors, training: bool = False) -> Tensors:
        return self._with_mimicked(super().outputs(features, training), features, training)


def _projected(maps: tf.Tensor, family: Family) -> tf.Tensor:
    """The teacher's features have a mean of 0, and the student's do not."""
    centred = keras.layers.BatchNormalization(center=False, scale=False)(maps)
    return keras.layers.Conv2D(CHANNELS[family], 1)(centred)
