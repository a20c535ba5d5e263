"""A detector's labels: any number of boxes, stored under the Object Detection API's keys."""

from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.tfrecord import Feature, bytes_feature, float_feature, int_feature
from shardline.tasks.labels import LabelRules


def record_fields(instances: Instances, labels: LabelMap) -> dict[str, Feature]:
    boxes = instances.rows()
    corners = {
        f"image/object/bbox/{corner}": float_feature(getattr(box, corner) for box in boxes)
        for corner in ("xmin", "xmax", "ymin", "ymax")
    }
    return corners | {
        "image/object/class/text": bytes_feature(labels[box.label] for box in boxes),
        "image/object/class/label": int_feature(box.label for box in boxes),
        "image/object/difficult": int_feature(box.difficult for box in boxes),
        "image/object/is_crowd": int_feature(box.crowd for box in boxes),
    }


RULES = LabelRules(
    noun="box",
    first_class_id=1,  # 0 is the background
    fewest_classes=1,
    too_few_classes="the annotations hold no boxes",
    too_few_classes_fix="Draw a box around each object first.",
    record_fields=record_fields,
)
