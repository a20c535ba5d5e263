"""COCO JSON: one file for the whole set, or one for each split."""

import json
import posixpath
import re
from collections import defaultdict
from typing import Any

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    RawBox,
    Reading,
    Unusable,
    is_set,
    number,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import splits_of_files, with_siblings
from shardline.dataset.formats.common.format import Format

_CONTENT = re.compile(r'[^{[]*\{.*?"(images|annotations|categories|licenses)"\s*:\s*\[', re.IGNORECASE | re.DOTALL)
_NAME = re.compile(r"(?i)(\.coco|(^|/)instances_[^/]*)\.json$")  # counts even when too damaged to show its content
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_FIX = "Export it again in COCO format."

_Object = dict[str, Any]


def find(files: DataFiles) -> list[str]:
    names = files.annotations(".json")
    if names == [files.annotation_scope]:
        return names
    found = [name for name in names if _looks_like_coco(files, name)]
    names = with_siblings(found, names)
    return [name for name in names if not posixpath.basename(name).startswith(_OTHER_TASKS)] or names


def _looks_like_coco(files: DataFiles, name: str) -> bool:
    if _NAME.search(name):
        return True
    if files.index.has_namesake(name):  # it belongs to a format with one file for each image
        return False
    return bool(_CONTENT.match(files.head(name)))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    images = []
    splits = splits_of_files(names)
    for name in names:
        found = _read_file(files, name, findings)
        _refuse_corner_boxes(files.where(name), found)
        for image in found:
            image.split = splits[name]
        images += found
    return Reading("detection", images, ", ".join(name for name in names if splits[name]))


def _without_outlines(pairs: list[tuple[str, Any]]) -> _Object:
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
        document = json.loads(files.whole_set_text(name, findings), object_pairs_hook=_without_outlines, strict=False)
    except RecursionError:
        raise bad_input(files.where(name), "the JSON is nested too deeply", _FIX) from None
    except ValueError as error:
        raise bad_input(files.where(name), f"the JSON is cut off or damaged ({error})", _FIX) from None
    if not isinstance(document, dict):
        document = {}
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
    """The images or categories by id. Each must have `field`, and two with one id must agree in it."""
    found: dict[str, _Object] = {}
    for position, entry in enumerate(entries, 1):
        for key in ("id", field):
            if not isinstance(entry.get(key), str | int | float) or not str(entry[key]).strip():
                raise bad_input(where, f"{what} {position} has no '{key}'", _FIX)
        first = found.setdefault(_id(entry["id"]), entry)
        if first[field] != entry[field]:
            cause = f"{quoted(first[field])} and {quoted(entry[field])} share the {what} id {quoted(entry['id'])}"
            raise bad_input(where, cause, "Give each its own id.")
    return found


def _read_file(files: DataFiles, name: str, findings: Findings) -> list[Annotated]:
    document = _load(files, name, findings)
    where = files.where(name)
    for entry in document["images"]:
        entry.setdefault("file_name", entry.get("filename") or entry.get("coco_url"))
    entries = _by_id(document["images"], "image", "file_name", where)
    categories = _by_id(document["categories"], "category", "name", where)
    labels = {category_id: str(category["name"]) for category_id, category in categories.items()}

    by_image = defaultdict(list)
    for annotation in document.pop("annotations"):
        by_image[_id(annotation.get("image_id"))].append(annotation)
    if not by_image:
        findings.warn("unread_labels", name, "has no annotations, so its images count as unlabelled")
        return []

    images = []
    for image_id, entry in entries.items():
        annotations = by_image.pop(image_id, [])
        image = None
        try:
            image = files.index.find(str(entry["file_name"]), name)
            if not image:
                raise Unusable("missing_image", f"there is no image {quoted(entry['file_name'])}")
            size = stated_size(entry.get("width"), entry.get("height"))
            boxes = [_box(annotation, labels, name) for annotation in annotations]
            images.append(Annotated(image, files.source(image), name, boxes, size=size))
        except Unusable as fault:
            findings.skip_unusable(image or name, fault)
    for image_id in by_image:
        fault_of_file = unreadable(f"annotations have the image_id {quoted(image_id)}, which no image has")
        findings.skip_unusable(name, fault_of_file)
    return images


def _box(annotation: _Object, labels: dict[str, str], name: str) -> RawBox:
    what = f"annotation {quoted(annotation.get('id'))} in {name}"
    category_id = annotation.get("category_id")
    label = labels.get(_id(category_id))
    if label is None:
        raise unreadable(f"{what} has the category_id {quoted(category_id)}, which no category has")
    difficult = is_set(annotation.get("ignore")) or is_set(annotation.get("difficult"))
    crowd = is_set(annotation.get("iscrowd"))
    return RawBox(label, *_corners(annotation, what), difficult, crowd)


def _corners(annotation: _Object, what: str) -> tuple[float, float, float, float]:
    """From the bbox, or else around the outlines."""
    bbox = annotation.get("bbox")
    if isinstance(bbox, list) and len(bbox) == 4:
        left, top, width, height = (number(value, f"the bbox of {what}") for value in bbox)
        return left, top, left + width, top + height
    outlines = annotation.get("segmentation")
    if isinstance(outlines, list) and outlines and all(map(_is_polygon, outlines)):
        xs = [number(value, f"the outline of {what}") for outline in outlines for value in outline[0::2]]
        ys = [number(value, f"the outline of {what}") for outline in outlines for value in outline[1::2]]
        return min(xs), min(ys), max(xs), max(ys)
    raise unreadable(f"{what} has no bbox of four numbers")


def _is_polygon(outline: object) -> bool:
    return isinstance(outline, list) and len(outline) >= 6


def _refuse_corner_boxes(where: str, images: list[Annotated]) -> None:
    """Converters often write xmax and ymax in place of width and height. Clipping those would hide the mistake."""
    total = 0
    overhanging = 0
    for image in images:
        width, height = image.size or (0, 0)
        if not width or not height:
            continue
        for box in image.boxes:
            if not _fits_as_corners(box, width, height):
                return
            total += 1
            if box.xmax > 1.05 * width or box.ymax > 1.05 * height:
                overhanging += 1
    if overhanging >= max(3, total / 5):
        cause = f"{overhanging:,} of {total:,} boxes end far outside their images, but all would fit as two corners"
        raise bad_input(where, cause, "Write each bbox as [x, y, width, height].")


def _fits_as_corners(box: RawBox, width: float, height: float) -> bool:
    """Whether the box lies in the image if what was read as its width and height is really its far corner."""
    right = box.xmax - box.xmin
    bottom = box.ymax - box.ymin
    return box.xmin <= right <= width + 1 and box.ymin <= bottom <= height + 1


FORMAT = Format(name="coco", description="COCO JSON", tasks=("detection",), find=find, read=read)
