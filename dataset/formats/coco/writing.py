"""Write COCO JSON."""

import json
from collections.abc import Sequence

from shardline.core.data.instances import Box
from shardline.dataset.annotations import Annotated
from shardline.dataset.formats.coco.boxes import JsonObject
from shardline.dataset.formats.common.format import class_list

FILE_NAME = "_annotations.coco.json"
_DECIMALS = 3


def write(images: Sequence[Annotated], classes: Sequence[str] = ()) -> dict[str, bytes]:
    """One file, to lie beside the images. All ids count from 1, since pycocotools takes 0 for no match."""
    ids = {label: category_id for category_id, label in enumerate(class_list(images, classes), 1)}
    entries = []
    annotations: list[JsonObject] = []
    for image_id, image in enumerate(images, 1):
        width, height = image.size or (0, 0)
        entry = {"id": image_id, "file_name": image.name, "width": round(width), "height": round(height)}
        if image.unchecked:
            entry["prelabelled"] = "shardline"
        entries.append(entry)
        for box in image.boxes:
            annotation = {"id": len(annotations) + 1, "image_id": image_id, "category_id": ids[box.label]}
            annotations.append(annotation | _geometry(box))
    document = {
        "info": {},  # pycocotools needs it to load results
        "licenses": [],
        "categories": [{"id": ids[label], "name": label, "supercategory": ""} for label in ids],
        "images": entries,
        "annotations": annotations,
    }
    # ASCII only, because pycocotools opens the file in the system's encoding.
    return {FILE_NAME: json.dumps(document).encode() + b"\n"}


def _geometry(box: Box) -> JsonObject:
    xmin, ymin, xmax, ymax = (round(corner, _DECIMALS) for corner in box.xyxy)
    width = round(xmax - xmin, _DECIMALS)
    height = round(ymax - ymin, _DECIMALS)
    area = round(width * height, _DECIMALS)
    fields = {"bbox": [xmin, ymin, width, height], "area": area, "segmentation": [], "iscrowd": int(box.crowd)}
    return fields | {"ignore": 1} if box.difficult else fields
