"""A classifier's labels: one class for each image."""

from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.tfrecord import Feature, bytes_feature, int_feature
from shardline.tasks.labels import LabelRules


def record_fields(instances: Instances, labels: LabelMap) -> dict[str, Feature]:
    return {
        "image/class/text": bytes_feature(labels[class_id] for class_id in instances.image_classes),
        "image/class/label": int_feature(instances.image_classes),
    }


RULES = LabelRules(
    noun="image",
    first_class_id=0,
    fewest_classes=2,
    too_few_classes="all usable images are of one class",
    too_few_classes_fix="A classifier needs two or more.",
    record_fields=record_fields,
)
