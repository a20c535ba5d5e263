"""The boxes in one VOC file, with the turns and outlines that tools have added to the format."""

import math
import re
import sys
from xml.etree.ElementTree import Element

from shardline.core.data.instances import Box
from shardline.dataset.annotations import Findings, around, centred, is_set, number, turned, unreadable, xs_and_ys
from shardline.dataset.formats.common.xml_text import child_text

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TURN_TAGS = frozenset({"attributes", "rotation", "angle", "theta"})
_X_OF_POINT = re.compile(r"x(\d+|_(left|right)_(top|bottom))?")


def boxes_in(root: Element, image: str, findings: Findings) -> list[Box]:
    boxes = []
    shapes_seen = 0
    for position, element in enumerate(root.iter("object"), 1):
        shapes_seen += len(element.findall("bndbox"))
        deleted = element.findtext("deleted")  # MIT's LabelMe keeps what the user removed
        if deleted and is_set(deleted):
            findings.repaired("deleted_box", image, f"object {position} is marked as deleted; dropped")
        else:
            boxes += _boxes_of(element, f"object {position}")
    of_parts = sum(len(part.findall("bndbox")) for part in root.iter("part"))
    if len(list(root.iter("bndbox"))) > shapes_seen + of_parts:
        raise unreadable("it has a <bndbox> that is not directly inside an <object>")
    return boxes


def _boxes_of(element: Element, what: str) -> list[Box]:
    """Some converters put all boxes of a class, or of the whole image, into one object."""
    labels = [sys.intern((name.text or "").strip()) for name in element.findall("name")]
    if not labels or not all(labels):
        raise unreadable(f"{what} has no <name>")
    shapes = element.findall("robndbox") or element.findall("bndbox") or _outlines(element)
    if not shapes:
        raise unreadable(f"{what} has no <bndbox>")
    if len(set(labels)) == 1:
        labels = labels[:1] * len(shapes)
    elif len(labels) != len(shapes):
        raise unreadable(f"{what} has {len(labels)} names for {len(shapes)} <bndbox>")
    difficult = is_set(child_text(element, "difficult"))
    boxes = [_box(label, shape, element, what) for label, shape in zip(labels, shapes, strict=True)]
    return [box._replace(difficult=True) for box in boxes] if difficult else boxes


def _outlines(element: Element) -> list[Element]:
    return [polygon for polygon in element.findall("polygon") if _points(polygon)]


def _points(shape: Element) -> list[tuple[str | None, str | None]]:
    """From <pt><x><y>, or from <x1><y1><x2> and so on."""
    points = []
    for parent in shape.iter():
        for child in parent:
            if _X_OF_POINT.fullmatch(child.tag):
                points.append((child.text, parent.findtext("y" + child.tag[1:])))
    return points


def _box(label: str, shape: Element, element: Element, what: str) -> Box:
    def value(tag: str) -> float:
        return number(shape.findtext(tag), f"<{tag}> of {what}")

    if shape.find("cx") is not None:  # roLabelImg's, with the angle in radians
        x, y, width, height, angle = map(value, ("cx", "cy", "w", "h", "angle"))
        if abs(angle) > 2 * math.pi + 0.01:
            raise unreadable(f"{what} is turned by the angle {angle:g}, which should be in radians")
        return turned(centred(label, x, y, width, height), math.degrees(angle))
    if shape.find("xmin") is None and len(points := _points(shape)) > 1:
        return around(label, *xs_and_ys(points, what))
    if len(shape) > len(_CORNERS) and len(shape.findall("xmin")) > 1:
        raise unreadable(f"a <bndbox> of {what} has several <xmin>")
    return turned(Box.from_xyxy(label, map(value, _CORNERS)), _degrees(shape, element, what))


def _degrees(shape: Element, element: Element, what: str) -> float:
    """How far the box is turned about its centre. CVAT writes that as an attribute, and the box as it lay before."""
    stated = {child.tag: child.text for child in (*element, *shape) if child.tag in _TURN_TAGS}
    if not stated:
        return 0.0
    if "attributes" in stated:
        for attribute in element.iterfind("attributes/attribute"):
            stated[child_text(attribute, "name").lower()] = attribute.findtext("value")
    for tag in ("angle", "theta"):
        if re.fullmatch(r"-?[\d.]*[1-9][\d.]*", (stated.get(tag) or "").strip()[:30]):
            raise unreadable(f"{what} is turned by an <{tag}>, whose unit and pivot are not known")
    rotation = (stated.get("rotation") or "").strip()
    return number(rotation, f"the rotation of {what}") if rotation else 0.0
