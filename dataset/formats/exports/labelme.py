"""LabelMe's JSON, one file for each image, as LabelMe and AnyLabeling write it."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from shardline.core.data.instances import Box
from shardline.core.data.masks import rectangle
from shardline.core.text.display import quoted
from shardline.dataset import limits
from shardline.dataset.annotations import Findings, Reading, Unusable, around, is_set, stated_size, unreadable
from shardline.dataset.drawn_masks import Painted, polygon_box
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.formats.common.entries import Entry, class_name, format_of_either_task, reading_of
from shardline.dataset.formats.exports.bitmaps import paint_labelme, paint_without
from shardline.dataset.formats.exports.json_files import (
    as_list,
    damaged_beside,
    fields,
    first_of,
    parse_json,
    plain_key,
    points,
)
from shardline.dataset.formats.exports.shapes import around_ellipse, join_groups

# The image itself, or a long outline, may fill the start of the file, so one sign has to do.
_CONTENT = re.compile(r'(?i)"image_?Data"\s*:\s*(null|")|"shapes"\s*:\s*\[(?s:.*)"(points|mask|image_?Path)"\s*:')
_OUTLINES = ("polygon", "mask")  # a mask's two points are its corners
_RECTANGLES = ("rectangle", "oriented_rectangle", "rotation", "quadrilateral", "cuboid")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_BACKGROUND = "_background_"
_NOT_CLASSES = ("__ignore__", _BACKGROUND)
_NUMBERED = re.compile(r"(.*[^\W\d_])[-_ ]?([0-9]{1,3})")
_MOST = 0.9


def find(files: DataFiles) -> list[str]:
    """A damaged file counts if it has an image's name and lies among sound ones."""
    names = files.annotations(".json")
    found = {name for name in names if _CONTENT.search(files.head(name))}
    return sorted(found | damaged_beside(files, found, set(names) - found))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    entries = [entry for name in names for entry in read_entries(files, name, findings)]
    _drop_object_numbers(files, entries, findings)
    return reading_of(files, entries, findings)


def _drop_object_numbers(files: DataFiles, entries: list[Entry], findings: Findings) -> None:
    """Before LabelMe had groups, two cats were `cat-1` and `cat-2`. Such numbers count up afresh in each image."""
    labels = {box.label for entry in entries for box in entry.boxes or []}
    numbered = {label: match for label in labels if (match := _NUMBERED.fullmatch(label))}
    if not numbered or files.ending_in(".pbtxt") or files.settings.label_map:
        return
    if numbered.keys() & files.settings.classes.keys():
        return
    first = min(1, *(int(match[2]) for match in numbered.values()))
    runs: list[list[int]] = []  # the numbers of one class in one image
    for entry in entries:
        by_class = defaultdict(list)
        for match in filter(None, (numbered.get(box.label) for box in entry.boxes or [])):
            by_class[match[1]].append(int(match[2]))
        runs += map(sorted, by_class.values())
    telling = [run for run in runs if set(run) != {first}]
    counting = sum(run[-1] == first + len(set(run)) - 1 for run in telling)
    if not telling or counting < _MOST * len(telling):
        return
    example = max(numbered, key=lambda label: (int(numbered[label][2]), label))
    message = f"labels such as {quoted(example)} number the objects of {quoted(numbered[example][1])} in each image"
    is_fixed_set = len(set(map(len, runs))) == 1 and "-" not in example  # as a hand has its fingers
    if is_fixed_set or sum(len(set(run)) == len(run) for run in runs) < _MOST * len(runs):
        findings.warn("numbered_objects", "", f"{message}, or are classes; kept apart, unless data.classes merges them")
        return
    findings.repaired("numbered_objects", "", f"{message}; read as one class, unless data.classes names one of them")
    for entry in entries:
        if entry.boxes:
            entry.boxes = join_groups(
                (box._replace(label=numbered[box.label][1]), box.label) if box.label in numbered else (box, None)
                for box in entry.boxes
            )


def read_entries(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    entry = Entry("", name)
    stated = ""
    embedded = None
    with entry.keeping_faults():
        parsed = parse_json(files.text(name, findings, limits.MAX_IMAGE_BYTES))
        document = fields(parsed)
        if document.get("imagedata") and isinstance(document["imagedata"], str):
            embedded = next(key for key in reversed(parsed) if plain_key(key) == "imagedata")
        stated = str(document.get("imagepath") or "")
        _fill(entry, document)
    try:
        entry.image = files.index.beside(name, stated)
    except Unusable as fault:
        entry.fault = entry.fault or fault
        return [entry]
    is_stale = bool(stated) and stem_of(stated) != stem_of(without_suffix(name))
    if entry.image and is_stale:
        findings.repaired("stale_filename", name, f"names {quoted(stated)}; paired with {entry.image} by file name")
    elif embedded and not entry.image and not (is_stale and files.index.has(stated)):
        entry.image = without_suffix(name) + (".jpg" if stated.lower().endswith((".jpg", ".jpeg")) else ".png")
        entry.source = files.source(name)._replace(feature=embedded)
    elif is_stale:
        entry.reference = stated
    elif not entry.image:
        missing = files.missing_image(without_suffix(name), "there is no image with this annotation's name")
        entry.fault = entry.fault or missing
    return [entry]


def _fill(entry: Entry, document: dict[str, Any]) -> None:
    if "shapes" not in document:
        raise unreadable("the JSON has no list called 'shapes'")
    if "imagewidth" in document:
        entry.size = stated_size(document["imagewidth"], document.get("imageheight"))
    flags = document.get("flags")
    if isinstance(flags, dict):
        entry.classes = [flag for flag, value in flags.items() if is_set(value) and flag not in _NOT_CLASSES]

    boxes: list[tuple[Box, str | None]] = []
    for position, value in enumerate(as_list(document["shapes"]), 1):
        shape = fields(value)
        what = f"shape {position}"
        label = class_name(shape.get("label"), what)
        kind = str(shape.get("shapetype") or "polygon").strip().lower()
        if label == _BACKGROUND:
            entry.other_shapes.append(f"{label} region")
            with suppress(Unusable):
                hole = _box(shape, label, kind, what)
                boxes = [(_without(box, hole), group) for box, group in boxes]
        elif kind in (*_OUTLINES, *_RECTANGLES, "circle"):
            is_part = kind in _OUTLINES and shape.get("groupid") is not None
            boxes.append((_box(shape, label, kind, what), str(shape["groupid"]) if is_part else None))
        elif kind in _WITHOUT_AREA:
            entry.other_shapes.append(kind)
        else:
            raise unreadable(f"{what} has the unknown shape_type {quoted(kind)}")
    entry.boxes = join_groups(boxes)


def _without(box: Box, hole: Box) -> Box:
    """LabelMe paints its shapes in order, so the background makes a hole in those before it."""
    overlap = hole.xmin < box.xmax and box.xmin < hole.xmax and hole.ymin < box.ymax and box.ymin < hole.ymax
    if not box.mask or not overlap:
        return box
    earlier = box.mask.arguments if isinstance(box.mask, Painted) and box.mask.paint is paint_without else [box.mask]
    return box._replace(mask=Painted(paint_without, (*earlier, hole.mask or rectangle(hole[:4]))))


def _box(shape: dict[str, Any], label: str, kind: str, what: str) -> Box:
    xs, ys = points(shape.get("points"), what)
    if len(xs) < 2 or (kind == "circle" and len(xs) != 2):
        raise unreadable(f"{what} is a {quoted(kind)} with the wrong number of points")
    if kind == "circle":  # its centre, and a point on it
        radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
        box = around_ellipse(label, (xs[0], ys[0]), (radius, radius))
    elif len(xs) == 2 and first_of(shape, "direction", "rotation", "angle"):
        raise unreadable(f"{what} has two corners and a rotation, with no unit or pivot")
    elif kind == "polygon":
        box = polygon_box(label, xs, ys)
    else:
        box = around(label, xs, ys)
        if kind == "mask":
            box = box._replace(mask=Painted(paint_labelme, (str(shape.get("mask")), int(box.ymin), int(box.xmin))))
    difficult = shape.get("difficult") or fields(shape.get("flags")).get("difficult")
    return box._replace(difficult=is_set(difficult))


FORMAT = format_of_either_task("labelme", "LabelMe JSON", find, read_entries, read)
