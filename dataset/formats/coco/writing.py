"""Write COCO JSON."""

import json
from collections.abc import Sequence

from pycocotools import mask as coco

from shardline.core.data.instances import Box
from shardline.core.data.masks import Mask, Outline, stored_mask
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
        for box, score in image.scored_boxes:
            annotation = {"id": len(annotations) + 1, "image_id": image_id, "category_id": ids[box.label]}
            mask = _mask_fields(box.mask, round(width), round(height)) if box.mask else {}
            annotations.append(annotation | _geometry(box) | mask | ({} if score is None else {"score": score}))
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


def _mask_fields(mask: Mask, width: int, height: int) -> JsonObject:
    in_shares = mask.scaled(1 / width, 1 / height) if isinstance(mask, Outline) else mask
    return {"segmentation": stored_mask(mask), "area": int(coco.area(in_shares.run_lengths((height, width))))}
