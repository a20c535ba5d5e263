"""COCO JSON: one file for the whole set, or one for each split."""

import json
import posixpath
import re
from collections import defaultdict
from typing import Any

from shardline.core.errors import bad_input
from shardline.core.text.strings import quoted
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    RawBox,
    Reading,
    Untrusted,
    is_set,
    number,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import splits_of_files, with_siblings

_CONTENT = re.compile(r'[^{[]*\{.*?"(images|annotations|categories|licenses)"\s*:\s*\[', re.IGNORECASE | re.DOTALL)
_NAME = re.compile(r"(?i)(\.coco|(^|/)instances_[^/]*)\.json$")  # counts even when too damaged to show its content
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_FIX = "Export it again in COCO format."

_Object = dict[str, Any]


def find(files: DataFiles) -> list[str]:
    names = files.annotations(".json")
    if names == [files.annotation_scope]:
        return names
    # JSON with an image's name belongs to a format with one file for each image.
    found = [n for n in names if _NAME.search(n) or (not files.index.has(n[:-5]) and _CONTENT.match(files.head(n)))]
    names = with_siblings(found, names)
    return [name for name in names if not posixpath.basename(name).startswith(_OTHER_TASKS)] or names


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    images, splits = [], splits_of_files(names)
    for name in names:
        found = _read_file(files, name, findings)
        _refuse_corner_boxes(files.where(name), found)
        for image in found:
            image.split = splits[name]
        images += found
    return Reading("detection", images, ", ".join(name for name in names if splits[name]))


def _slim(pairs: list[tuple[str, Any]]) -> _Object:
    """Called for each object as it is parsed, so that outlines, most of a large file, never pile up."""
    fields = {key.strip().lower(): value for key, value in pairs}
    if len(fields) < len(pairs) and any(fields[key.strip().lower()] != value for key, value in pairs):
        keys = [key.strip().lower() for key, _ in pairs]
        raise ValueError(f"the key {quoted(max(keys, key=keys.count))} stands twice in one object")
    if fields.get("bbox"):
        fields.pop("segmentation", None)
        fields.pop("keypoints", None)
    return fields


def _load(files: DataFiles, name: str, findings: Findings) -> _Object:
    try:
        document = json.loads(files.whole_set_text(name, findings), object_pairs_hook=_slim, strict=False)
    except RecursionError:
        raise bad_input(files.where(name), "the JSON is nested too deeply", _FIX) from None
    except ValueError as error:
        raise bad_input(files.where(name), f"the JSON is cut off or damaged ({error})", _FIX) from None
    document = document if isinstance(document, dict) else {}
    for key in ("images", "annotations", "categories"):
        entries = document.get(key)
        if entries is None and key == "annotations" and "categories" in document:
            document[key] = []  # a test set, published without its labels
        elif not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise bad_input(files.where(name), f"the JSON has no list of objects called '{key}'", _FIX)
    return dict(document)


def _id(value: object) -> str:
    """7, 7.0 and "7" are the same id."""
    return str(value).strip().removesuffix(".0")


def _by_id(entries: list[_Object], what: str, field: str, where: str) -> dict[str, _Object]:
    found: dict[str, _Object] = {}
    for position, entry in enumerate(entries, 1):
        for key in ("id", field):
            if not isinstance(entry.get(key), str | int | float) or not str(entry[key]).strip():
                raise bad_input(where, f"{what} {position} has no '{key}'", _FIX)
        if (first := found.setdefault(_id(entry["id"]), entry))[field] != entry[field]:
            cause = f"{quoted(first[field])} and {quoted(entry[field])} share the {what} id {quoted(entry['id'])}"
            raise bad_input(where, cause, "Give each its own id.")
    return found


def _read_file(files: DataFiles, name: str, findings: Findings) -> list[Annotated]:
    document, where = _load(files, name, findings), files.where(name)
    for entry in document["images"]:
        entry.setdefault("file_name", entry.get("filename") or entry.get("coco_url"))
    entries = _by_id(document["images"], "image", "file_name", where)
    categories = {key: str(c["name"]) for key, c in _by_id(document["categories"], "category", "name", where).items()}
    things = defaultdict(list)
    for thing in document.pop("annotations"):
        things[_id(thing.get("image_id"))].append(thing)
    if not things:
        findings.warn("unread_labels", name, "has no annotations, so its images count as unlabelled")
        return []
    images = []
    for key, entry in entries.items():
        image, own = None, things.pop(key, [])
        try:
            if not (image := files.index.find(str(entry["file_name"]), name)):
                raise Untrusted("missing_image", f"there is no image {quoted(entry['file_name'])}")
            size = stated_size(entry.get("width"), entry.get("height"))
            images.append(
                Annotated(image, files.source(image), name, [_box(t, categories, name) for t in own], size=size)
            )
        except Untrusted as fault:
            findings.distrust(image or name, fault)
    for key in things:
        findings.distrust(name, unreadable(f"annotations have the image_id {quoted(key)}, which no image has"))
    return images


def _box(thing: _Object, categories: dict[str, str], name: str) -> RawBox:
    what = f"annotation {quoted(thing.get('id'))} in {name}"
    if (label := categories.get(_id(thing.get("category_id")))) is None:
        raise unreadable(f"{what} has the category_id {quoted(thing.get('category_id'))}, which no category has")
    bbox, outlines = thing.get("bbox"), thing.get("segmentation")
    flags = is_set(thing.get("ignore")) or is_set(thing.get("difficult")), is_set(thing.get("iscrowd"))
    if isinstance(bbox, list) and len(bbox) == 4:
        left, top, width, height = (number(value, f"the bbox of {what}") for value in bbox)
        return RawBox(label, left, top, left + width, top + height, *flags)
    if isinstance(outlines, list) and outlines and all(isinstance(o, list) and len(o) >= 6 for o in outlines):
        xs, ys = ([number(v, f"the outline of {what}") for o in outlines for v in o[axis::2]] for axis in (0, 1))
        return RawBox(label, min(xs), min(ys), max(xs), max(ys), *flags)
    raise unreadable(f"{what} has no bbox of four numbers")


def _refuse_corner_boxes(where: str, images: list[Annotated]) -> None:
    """Converters often write xmax and ymax in place of width and height. Clipping those would hide the mistake."""
    total = overhanging = 0
    for image in images:
        width, height = image.size or (0, 0)
        for box in image.boxes if width and height else ():
            if not (box.xmin <= box.xmax - box.xmin <= width + 1 and box.ymin <= box.ymax - box.ymin <= height + 1):
                return
            total += 1
            overhanging += box.xmax > 1.05 * width or box.ymax > 1.05 * height
    if overhanging >= max(3, total / 5):
        cause = f"{overhanging:,} of {total:,} boxes end far outside their pictures, but all would fit as two corners"
        raise bad_input(where, cause, "Write each bbox as [x, y, width, height].")
