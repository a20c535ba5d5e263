"""What a task asks of its labels, and how it stores them."""

from collections.abc import Callable
from dataclasses import dataclass

from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.tfrecord import Feature


@dataclass(frozen=True)
class LabelRules:
    noun: str  # what has a class
    first_class_id: int
    fewest_classes: int
    too_few_classes: str  # the cause to give where the data has fewer
    too_few_classes_fix: str
    record_fields: Callable[[Instances, LabelMap], dict[str, Feature]]  # of one image, in a tf.train.Example
