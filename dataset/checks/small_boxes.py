"""Warnings about boxes that the network's input size leaves too few pixels."""

import numpy as np

from shardline.core.data.dataset import Dataset, Finding
from shardline.core.text.display import quoted
from shardline.vision.images import Size
from shardline.vision.models.sizing import box_sizes

SMALLEST_SIDE = 8  # one cell of the finest feature map
NOTABLE_SHARE = 0.05


def small_box_findings(dataset: Dataset, size: Size) -> list[Finding]:
    """One finding for each class of which a notable share of boxes is too small to find at `size`."""
    too_small = np.sqrt(box_sizes(dataset.examples, size).prod(axis=1)) < SMALLEST_SIDE
    class_ids = np.array([box.label for example in dataset.examples for box in example.boxes], np.int64)
    findings = []
    for class_id in np.unique(class_ids[too_small]).tolist():
        of_class = too_small[class_ids == class_id]
        if of_class.mean() >= NOTABLE_SHARE:
            message = (
                f"{of_class.sum():,} of {len(of_class):,} {quoted(dataset.labels[class_id])} boxes are under "
                f"{SMALLEST_SIDE} pixels across at {size[0]}x{size[1]}; raise model.image_size or cut the pictures up"
            )
            findings.append(Finding(kind="small_boxes", file="", action="warning", message=message))
    return findings
