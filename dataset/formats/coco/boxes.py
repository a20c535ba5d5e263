"""The box of one COCO annotation, and signs that a file's boxes do not mean what COCO says."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from shardline.core.data.instances import Box
from shardline.core.errors import bad_input
from shardline.dataset.annotations import BoxLayout, is_set, number, turned, unreadable
from shardline.dataset.formats.coco.segmentation import bounds_of, mask_of
from shardline.dataset.formats.common.box_layouts import MEANINGS

JsonObject = dict[str, Any]

MASK = "Mask"  # a key that no file can give, since theirs are put in lower case

_BBOX_MODES: dict[str, BoxLayout] = {"0": "xyxy", "1": "xywh", "xyxy_abs": "xyxy", "xywh_abs": "xywh"}  # Detectron2's


def keep_only_bounds(fields: JsonObject, keeps_masks: bool) -> None:
    """Replace an object's outlines by their bounds, or by None if they are no polygons.

    `MASK` gets the mask if that is kept, and otherwise whether there is one.
    """
    fields.pop("keypoints", None)
    if "segmentation" in fields:
        stated = fields["segmentation"]
        fields["segmentation"] = bounds = _bounds(stated)
        fields[MASK] = mask_of(stated) if keeps_masks else bool(bounds) or isinstance(stated, dict)


def _bounds(outlines: object) -> tuple[float, float, float, float] | None:
    """xmin, ymin, xmax, ymax."""
    if not isinstance(outlines, list) or not outlines:
        return None
    if not isinstance(outlines[0], list):  # one polygon, without the list around it
        outlines = [outlines]
    if not all(isinstance(outline, list) and len(outline) >= 6 for outline in outlines):
        return None
    try:
        xs = [float(x) for outline in outlines for x in outline[0::2]]
        ys = [float(y) for outline in outlines for y in outline[1::2]]
    except (TypeError, ValueError, OverflowError):
        return None
    return (min(xs), min(ys), max(xs), max(ys)) if math.isfinite(sum(xs) + sum(ys)) else None


def box_of(annotation: JsonObject, label: str, what: str) -> Box:
    """From the bbox, or around the outlines where the bbox is missing, empty or turned."""
    difficult = is_set(annotation.get("ignore")) or is_set(annotation.get("difficult"))
    crowd = is_set(annotation.get("iscrowd"))
    bounds = annotation.get("segmentation")
    bbox = annotation.get("bbox")
    if not bounds and not (isinstance(bbox, list) and any(bbox[2:])):
        bounds = bounds_of(annotation.get(MASK))
    outlined = Box.from_xyxy(label, bounds, difficult, crowd) if bounds else None

    if not isinstance(bbox, list) or len(bbox) not in (4, 5):
        if outlined:
            return outlined
        raise unreadable(f"{what} has no bbox of four numbers")
    left, top, third, fourth, *angles = (number(value, f"the bbox of {what}") for value in bbox)
    if _bbox_mode(annotation, what) == "xyxy":
        box = Box.from_xyxy(label, (left, top, third, fourth), difficult, crowd)
    else:
        box = Box.from_xyxy(label, (left, top, left + third, top + fourth), difficult, crowd)

    attributes = annotation.get("attributes")
    fields = annotation | attributes if isinstance(attributes, dict) else annotation
    # Tools differ in the unit and pivot of an angle. Only CVAT's `rotation` is known: degrees about the centre.
    has_unknown_turn = bool(angles) or any(_is_nonzero(fields.get(key)) for key in ("angle", "theta"))
    degrees = number(fields["rotation"], f"the rotation of {what}") if _is_nonzero(fields.get("rotation")) else 0
    if outlined and (has_unknown_turn or degrees or not box.has_area):
        return outlined
    if has_unknown_turn:
        raise unreadable(f"{what} has no bbox of four numbers, but seems turned by an angle whose pivot is not known")
    return turned(box, degrees)


def _is_nonzero(value: object) -> bool:
    return isinstance(value, str | int | float) and any(digit in str(value) for digit in "123456789")


def _bbox_mode(annotation: JsonObject, what: str) -> BoxLayout:
    stated = str(annotation.get("bbox_mode", 1)).lower().removeprefix("boxmode.")
    if stated not in _BBOX_MODES:
        raise unreadable(f"{what} has a bbox_mode for turned or relative boxes")
    return _BBOX_MODES[stated]


def refuse_other_layouts(where: str, annotations: Iterable[JsonObject]) -> None:
    """Converters often write the far corner or the centre into a bbox, which outlines and areas give away."""
    votes = Counter(filter(None, map(_evident_layout, annotations)))
    for layout, count in votes.items():
        if layout != "xywh" and count >= 3 and count > votes.total() / 2:
            cause = f"the outlines or areas of {count:,} boxes fit only if each bbox holds {MEANINGS[layout]}"
            raise bad_input(where, cause, "Write each bbox as [x, y, width, height].")


def _evident_layout(annotation: JsonObject) -> BoxLayout | None:
    """None if nothing tells."""
    bbox = annotation.get("bbox")
    if not isinstance(bbox, list) or len(bbox) != 4 or "bbox_mode" in annotation or not all(map(_is_modest, bbox)):
        return None
    left, top, third, fourth = bbox
    if bounds := annotation.get("segmentation"):
        far_corners: dict[BoxLayout, tuple[float, float]] = {
            "xywh": (left + third, top + fourth),
            "xyxy": (third, fourth),
            "cxcywh": (left + third / 2, top + fourth / 2),
        }
        fitting = (layout for layout, corner in far_corners.items() if math.dist(corner, bounds[2:]) <= 2)
        return next(fitting, "xywh")
    if _is_modest(area := annotation.get("area")) and area and third > left and fourth > top:
        as_corners = (third - left) * (fourth - top)
        if math.isclose(area, as_corners, rel_tol=0.01) and not math.isclose(area, third * fourth, rel_tol=0.05):
            return "xyxy"
    return "xywh" if area else None


def _is_modest(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e15
