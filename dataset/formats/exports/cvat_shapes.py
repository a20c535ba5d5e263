"""The shapes of CVAT's XML, which its layouts for images and for video share."""

from xml.etree.ElementTree import Element

from shardline.core.data.instances import Box
from shardline.dataset.annotations import around, is_set, number, turned, unreadable, xs_and_ys
from shardline.dataset.drawn_masks import Painted, polygon_box
from shardline.dataset.formats.exports.bitmaps import paint_cvat
from shardline.dataset.formats.exports.shapes import around_ellipse

OUTLINES = ("polygon", "mask")
WITH_BOX = ("box", "ellipse", "cuboid", *OUTLINES)
_CUBOID_CORNERS = ("tl1", "bl1", "tr1", "br1", "tl2", "bl2", "tr2", "br2")


def box_of(shape: Element, label: str) -> Box:
    """The upright box around one of the shapes `WITH_BOX`. Rotations are clockwise degrees about the centre."""
    rotation = number(shape.get("rotation") or 0, f"the rotation of a <{shape.tag}>")
    if shape.tag == "box":
        box = turned(Box.from_xyxy(label, _numbers(shape, "xtl", "ytl", "xbr", "ybr")), rotation)
    elif shape.tag == "ellipse":
        x, y, radius_x, radius_y = _numbers(shape, "cx", "cy", "rx", "ry")
        box = around_ellipse(label, (x, y), (radius_x, radius_y), rotation)
    elif shape.tag == "mask":
        left, top, width, height = _numbers(shape, "left", "top", "width", "height")
        mask = Painted(paint_cvat, (shape.get("rle", ""), round(top), round(left), (round(height), round(width))))
        box = Box(top, left, top + height, left + width, label, mask=mask)
    elif shape.tag == "cuboid":
        xs = _numbers(shape, *(f"x{corner}" for corner in _CUBOID_CORNERS))
        ys = _numbers(shape, *(f"y{corner}" for corner in _CUBOID_CORNERS))
        box = around(label, xs, ys)
    else:
        pairs = [pair.split(",") for pair in shape.get("points", "").strip("; ").split(";")]
        if any(len(pair) != 2 for pair in pairs):
            raise unreadable("a <polygon> has no points of the form x,y;x,y")
        box = polygon_box(label, *xs_and_ys(pairs, "a <polygon>"))
    marks = {(mark.get("name") or "").lower() for mark in shape.findall("attribute") if is_set(mark.text)}
    return box._replace(difficult="difficult" in marks, crowd=bool(marks & {"is_crowd", "iscrowd"}))


def _numbers(shape: Element, *names: str) -> list[float]:
    return [number(shape.get(name), f"{name} of a <{shape.tag}>") for name in names]
