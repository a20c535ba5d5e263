"""The regions of a Label Studio annotation. Their numbers are percentages of the image's sides."""

from collections import defaultdict
from itertools import cycle
from operator import truediv
from typing import Any

from shardline.core.data.instances import Box
from shardline.core.data.masks import Outline, RunLengths
from shardline.dataset.annotations import around, number, stated_size, turned, unreadable
from shardline.dataset.drawn_masks import polygon_box
from shardline.dataset.formats.common.entries import BRUSH_MASK, Entry, class_name
from shardline.dataset.formats.exports.bitmaps import brush_pixels
from shardline.dataset.formats.exports.json_files import as_list, numbers, points
from shardline.dataset.formats.exports.shapes import around_ellipse

_GEOMETRY = ("x", "y", "width", "height", "radiusx", "radiusy", "rotation", "points", "rle")
_OTHER_SHAPES = {"rle": BRUSH_MASK, "imagedataurl": "bitmask", "sequence": "video track", "vertices": "vector"}

_Value = dict[str, Any]  # a result's value, together with its original_width and original_height


def fill_entry(entry: Entry, values: list[_Value], keeps_masks: bool) -> None:
    """Give an entry its boxes and classes.

    Each tool that labels a region repeats its geometry, so equal geometry means one region. `image_rotation` only
    turns the view, and the numbers refer to the image as it was.
    """
    regions = defaultdict(list)
    for value in values:
        shape = next((shape for key, shape in _OTHER_SHAPES.items() if key in value), None)
        if shape and not (keeps_masks and "rle" in value):
            entry.other_shapes.append(shape)
        elif value.keys() & {"x", "points", "rle"}:
            regions[repr([value.get(key) for key in _GEOMETRY])].append(value)
        else:
            entry.classes += _choices(value)

    entry.units = "fractions"
    entry.boxes = []
    for position, (first, *others) in enumerate(regions.values(), 1):
        if not first.keys() & {"height", "radiusx", "points", "rle"} and "rectanglelabels" not in first:
            entry.other_shapes.append("keypoint")
            continue
        what = f"region {position}"
        size = stated_size(first.get("originalwidth"), first.get("originalheight"))
        entry.size = size if min(size) > 0 else None
        make_box = _brushed if "rle" in first else _box
        entry.boxes += [make_box(first, label, entry.size, what) for label in _labels([first, *others], what)]


def _choices(value: _Value) -> list[str]:
    """A taxonomy gives the path to each class."""
    chosen = as_list(value.get("choices"))
    chosen += [as_list(path)[-1] for path in as_list(value.get("taxonomy")) if path]
    return [class_name(choice, "a choice") for choice in chosen]


def _labels(values: list[_Value], what: str) -> list[str]:
    """Choices name a region only if it has no label. Otherwise they are its attributes."""
    labels = [label for value in values for key in value if key.endswith("labels") for label in as_list(value[key])]
    labels = labels or [choice for value in values for choice in _choices(value)]
    return list(dict.fromkeys(class_name(label, what) for label in labels or [None]))


def _box(value: _Value, label: str, size: tuple[float, float] | None, what: str) -> Box:
    """In fractions. Shapes turn in pixels, since a percent of the width is not one of the height."""
    rotation = number(value.get("rotation") or 0, f"the rotation of {what}")
    if rotation and not size:
        raise unreadable(f"{what} has a rotation, which needs original_width and original_height")
    image_width, image_height = size or (1, 1)
    across = image_width / 100
    down = image_height / 100
    if "points" in value:
        xs, ys = points(value["points"], what)
        box = polygon_box(label, [x * across for x in xs], [y * down for y in ys])
    elif "radiusx" in value:
        x, y, radius_x, radius_y = numbers(value, ("x", "y", "radiusx", "radiusy"), what)
        box = around_ellipse(label, (x * across, y * down), (radius_x * across, radius_y * down), rotation)
    else:
        x, y, width, height = numbers(value, ("x", "y", "width", "height"), what)
        upright = around(label, [x * across, (x + width) * across], [y * down, (y + height) * down])
        box = turned(upright, rotation, pivot=(x * across, y * down))
    return _in_fractions(box, image_width, image_height)


def _brushed(value: _Value, label: str, size: tuple[float, float] | None, what: str) -> Box:
    width, height = map(int, size or (0, 0))
    try:
        mask = RunLengths.of(brush_pixels(as_list(value["rle"]), (height, width)))
    except (ValueError, TypeError):
        raise unreadable(f"{what} is a brush mask that is damaged, or not of original_width and _height") from None
    return _in_fractions(Box.from_xyxy(label, mask.pixel_bounds)._replace(mask=mask), width, height)


def _in_fractions(box: Box, width: float, height: float) -> Box:
    mask = box.mask
    if isinstance(mask, Outline):
        mask = Outline(tuple(tuple(map(truediv, polygon, cycle((width, height)))) for polygon in mask.polygons))
    return Box(box.ymin / height, box.xmin / width, box.ymax / height, box.xmax / width, box.label, mask=mask)
