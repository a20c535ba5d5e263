"""A segmenter's labels: a detector's, and for each object a small bitmap of what it covers of its box."""

from dataclasses import replace

import numpy as np

from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.tfrecord import Feature, bytes_feature
from shardline.tasks.detection import labels as detection

MASKS = "image/object/box_mask"  # for each object, STORED_SIDE² bits row by row. None are set where it has no mask
STORED_SIDE = 64


def record_fields(instances: Instances, labels: LabelMap) -> dict[str, Feature]:
    size = STORED_SIDE, STORED_SIDE
    bitmaps = (box.mask.within(box[:4], size) if box.mask else np.zeros(size, bool) for box in instances.rows())
    packed = (np.packbits(bitmap, bitorder="little").tobytes() for bitmap in bitmaps)
    return detection.record_fields(instances, labels) | {MASKS: bytes_feature(packed)}


RULES = replace(detection.RULES, record_fields=record_fields)
