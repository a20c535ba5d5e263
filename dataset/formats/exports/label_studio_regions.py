"""The regions of a Label Studio annotation. Their numbers are percentages of the image's sides."""

from collections import defaultdict
from typing import Any

from shardline.core.data.instances import Box
from shardline.dataset.annotations import around, number, stated_size, turned, unreadable
from shardline.dataset.formats.common.entries import Entry, class_name
from shardline.dataset.formats.exports.json_files import as_list, numbers, points
from shardline.dataset.formats.exports.shapes import around_ellipse

_GEOMETRY = ("x", "y", "width", "height", "radiusx", "radiusy", "rotation", "points")
_OTHER_SHAPES = {"rle": "brush mask", "imagedataurl": "bitmask", "sequence": "video track", "vertices": "vector"}

_Value = dict[str, Any]  # a result's value, together with its original_width and original_height


def fill_entry(entry: Entry, values: list[_Value]) -> None:
    """Give an entry its boxes and classes.

    Each tool that labels a region repeats its geometry, so equal geometry means one region. `image_rotation` only
    turns the view, and the numbers refer to the image as it was.
    """
    regions = defaultdict(list)
    for value in values:
        if shape := next((shape for key, shape in _OTHER_SHAPES.items() if key in value), None):
            entry.other_shapes.append(shape)
        elif "x" in value or "points" in value:
            regions[repr([value.get(key) for key in _GEOMETRY])].append(value)
        else:
            entry.classes += _choices(value)

    entry.units = "fractions"
    entry.boxes = []
    for position, (first, *others) in enumerate(regions.values(), 1):
        if not first.keys() & {"height", "radiusx", "points"} and "rectanglelabels" not in first:
            entry.other_shapes.append("keypoint")
            continue
        what = f"region {position}"
        size = stated_size(first.get("originalwidth"), first.get("originalheight"))
        entry.size = size if min(size) > 0 else None
        entry.boxes += [_box(first, label, entry.size, what) for label in _labels([first, *others], what)]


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
        box = around(label, [x * across for x in xs], [y * down for y in ys])
    elif "radiusx" in value:
        x, y, radius_x, radius_y = numbers(value, ("x", "y", "radiusx", "radiusy"), what)
        box = around_ellipse(label, (x * across, y * down), (radius_x * across, radius_y * down), rotation)
    else:
        x, y, width, height = numbers(value, ("x", "y", "width", "height"), what)
        upright = around(label, [x * across, (x + width) * across], [y * down, (y + height) * down])
        box = turned(upright, rotation, pivot=(x * across, y * down))
    return Box(box.ymin / image_height, box.xmin / image_width, box.ymax / image_height, box.xmax / image_width, label)
