"""Warnings about boxes that the network's input size leaves too few pixels."""

import numpy as np

from shardline.core.data.dataset import Dataset, Finding
from shardline.core.images import Size
from shardline.core.text.display import quoted
from shardline.models.sizing import box_classes, box_sizes
from shardline.models.tiling import Tiling

SMALLEST_SIDE = 8  # one cell of the finest feature map
NOTABLE_SHARE = 0.05


def small_box_findings(dataset: Dataset, size: Size, tiling: Tiling | None = None) -> list[Finding]:
    """One finding for each class of which a notable share of boxes is too thin to find at `size`."""
    too_small = box_sizes(dataset.examples, size, tiling).min(axis=1) < SMALLEST_SIDE
    class_ids = box_classes(dataset.examples)
    fix = "set model.tiles to a smaller side" if tiling else "set model.tiles to a tile's side in pixels"
    findings = []
    for class_id in np.unique(class_ids[too_small]).tolist():
        of_class = too_small[class_ids == class_id]
        if of_class.mean() >= NOTABLE_SHARE:
            message = (
                f"{of_class.sum():,} of {len(of_class):,} {quoted(dataset.labels[class_id])} boxes are under "
                f"{SMALLEST_SIDE} pixels on their shorter side at {size[0]}x{size[1]}; {fix}, or raise model.image_size"
            )
            findings.append(Finding(kind="small_boxes", file="", action="warning", message=message))
    return findings
