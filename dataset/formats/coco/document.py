"""Tell a COCO file from other JSON, and load it."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from shardline.core.data.spool import Spool
from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.core.text.large_json import load_in_pieces
from shardline.dataset import limits
from shardline.dataset.annotations import Findings, Unusable, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.coco.boxes import JsonObject, keep_only_bounds

FIX = "Export it again in COCO format."

_COCO_LIST = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[', re.IGNORECASE)
_COCO_FIELD = re.compile(r'"(file_name|image_id|category_id|coco_url|supercategory|iscrowd)"\s*:', re.IGNORECASE)
_HEAD = 2 * limits.MB  # more than the longest list of categories, which may come first


class Document(NamedTuple):
    images: Sequence[JsonObject]
    annotations: Sequence[JsonObject]
    categories: Sequence[JsonObject]
    contributor: str = ""


class Listed(NamedTuple):
    """An image or a category."""

    position: int  # in its list
    name: Any  # a string or a number


def holds_coco(files: DataFiles, name: str) -> bool | None:
    """None if the file is no JSON that can be parsed, and what is left of it does not tell."""
    head = files.head(name, _HEAD)
    is_object = re.match(r"[^{[]*\{", head)
    if files.sizes[name] <= _HEAD:
        try:
            return _has_coco_lists(json.loads(head, object_pairs_hook=_with_plain_keys, strict=False))
        except (ValueError, RecursionError):
            pass
    if is_object and _COCO_LIST.search(head) and _COCO_FIELD.search(head):
        return True
    return None


def _with_plain_keys(pairs: list[tuple[str, Any]]) -> JsonObject:
    return {sys.intern(key.strip().lower()): value for key, value in pairs}


def _has_coco_lists(document: object) -> bool:
    """A list of categories alone is Label Studio's notes.json, and one of images may be anything."""
    if not isinstance(document, dict):
        return False
    annotations = document.get("annotations")
    if annotations and isinstance(annotations, list):
        fields = {key for entry in annotations[:100] if isinstance(entry, dict) for key in entry}
        if "image_id" in fields and not fields.isdisjoint({"bbox", "category_id", "segmentation"}):
            return True
    return isinstance(document.get("images"), list) and "categories" in document


def _compact(keeps_masks: bool, pairs: list[tuple[str, Any]]) -> JsonObject:
    """Called for each object as it is parsed, so that outlines, most of a large file, never pile up."""
    fields = _with_plain_keys(pairs)
    if len(fields) < len(pairs) and any(fields[key.strip().lower()] != value for key, value in pairs):
        keys = Counter(key.strip().lower() for key, _ in pairs)
        raise ValueError(f"the key {quoted(keys.most_common(1)[0][0])} stands twice in one object")
    keep_only_bounds(fields, keeps_masks)
    return fields


def parse_whole_set(files: DataFiles, name: str, findings: Findings) -> Document:
    """A file in ASCII, as most programs write JSON, is never in memory whole."""
    # Only the whole text shows another encoding, or the line of a fault.
    with suppress(Unusable):
        return parse(files.ascii_pieces(name), files.keeps_masks)
    try:
        return parse([files.whole_set_text(name, findings)], files.keeps_masks)
    except Unusable as fault:
        raise bad_input(files.where(name), str(fault), FIX) from None


def parse(pieces: Iterable[str], keeps_masks: bool = False) -> Document:
    """Raises Unusable."""
    try:
        document = load_in_pieces(pieces, partial(_compact, keeps_masks))
    except RecursionError:
        raise unreadable("the JSON is nested too deeply") from None
    except ValueError as error:
        raise unreadable(f"the JSON is cut off or damaged ({error})") from None
    if not isinstance(document, dict):
        document = {}
    for key in ("images", "annotations", "categories"):
        entries = document.get(key)
        if entries is None and key == "annotations" and "categories" in document:
            document[key] = []  # a test set, published without its labels
        elif not isinstance(entries, Spool) or not all(isinstance(entry, dict) for entry in entries):
            raise unreadable(f"the JSON has no list of objects called '{key}'")
    info = document.get("info")
    contributor = str(info.get("contributor")) if isinstance(info, dict) else ""
    return Document(document["images"], document["annotations"], document["categories"], contributor)


def plain_id(value: object) -> str:
    """7, 7.0 and "7" are the same id."""
    return str(value).strip().removesuffix(".0")


def by_id(entries: Iterable[JsonObject], what: str, field: str, where: str) -> dict[str, Listed]:
    """The images or categories by id. Each must have its name in `field`, and two with one id must agree in it."""
    found: dict[str, Listed] = {}
    for position, entry in enumerate(entries):
        for key in ("id", field):
            if not isinstance(entry.get(key), str | int | float) or not str(entry[key]).strip():
                raise bad_input(where, f"{what} {position + 1} has no '{key}'", FIX)
        first = found.setdefault(plain_id(entry["id"]), Listed(position, entry[field]))
        if first.name != entry[field]:
            cause = f"{quoted(first.name)} and {quoted(entry[field])} share the {what} id {quoted(entry['id'])}"
            raise bad_input(where, cause, "Give each its own id.")
    return found
