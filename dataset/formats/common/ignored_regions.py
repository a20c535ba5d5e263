"""Regions in which nobody has labelled the objects, such as KITTI's DontCare. They are no class.

Each becomes a box that is both `difficult` and a `crowd`, which training passes over, and in which a detection of any
class counts for nothing. Every box needs a class, so it borrows one, which has no bearing.
"""

import re

from shardline.core.data.instances import Instances
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings, Reading, label_counts

# As KITTI, LabelMe, VisDrone and CityPersons call them, and so the conversions of those sets to any format.
_NAME = re.compile(r"(?i)[\s_]*(don'?t[ _-]?care|ignored?([ _-]?(regions?|areas?))?)[\s_]*")


def mark_ignored_regions(reading: Reading, findings: Findings) -> None:
    counts = label_counts(image for image in reading.images if image.has_boxes)
    names = {label for label in counts if _NAME.fullmatch(label)}
    if not names:
        return
    commonest = next((label for label, _ in counts.most_common() if label not in names), None)
    for image in reading.images:
        if names.intersection(image.labels):
            objects = [box for box in image.boxes if box.label not in names]
            label = objects[0].label if objects else commonest
            regions = [box for box in image.boxes if box.label in names]
            marked = [box._replace(label=label, difficult=True, crowd=True) for box in regions] if label else []
            image.instances = Instances.of(objects + marked)
    for name in sorted(names):
        message = f"{counted(counts[name], 'box')} of {quoted(name)} read as regions that training and scores ignore"
        findings.repaired("ignored_regions", "", message)
