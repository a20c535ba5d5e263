"""Hugging Face's ImageFolder: metadata.jsonl or metadata.csv, with a `file_name` and either `objects` or a `label`."""

import posixpath
import re
from typing import Any

from shardline.core.data.instances import Box
from shardline.core.text.display import counted
from shardline.dataset.annotations import Findings, Reading, is_set, number, stated_size, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named, with_siblings
from shardline.dataset.formats.coco.segmentation import mask_of
from shardline.dataset.formats.common.box_layouts import Convention, convert_to_corners
from shardline.dataset.formats.common.entries import Entry, class_name, format_of_either_task, reading_of
from shardline.dataset.formats.exports.json_files import as_list, fields, first_of, plain_key, read_records
from shardline.dataset.formats.tables import label_table
from shardline.dataset.formats.tables.box_rows import ONLY_CLASS
from shardline.dataset.formats.tables.cells import find_header, records_of_table
from shardline.dataset.formats.tables.columns import plain
from shardline.dataset.formats.tables.joined_classes import separate_joined_classes

_FILE_NAME = re.compile(r'(?i)"\w*file_?name"\s*:')
_LABELS = re.compile(r'(?i)"(objects|bbox(es)?|boxes|labels?|class|category|(label|class|category)_?name)"\s*:')
_BOX_KEYS = ("bbox", "bboxes", "boxes", "box")
_CLASS_KEYS = (
    "categoryname",
    "labelname",
    "classname",
    "categories",
    "category",
    "labels",
    "label",
    "classes",
    "class",
)
_CLASS_KEYS_OF_BOXES = (*_CLASS_KEYS, "name", "categoryid", "classid", "labelid")
_CONVENTION = Convention(usual="xywh", others=("xyxy", "cxcywh"))  # its guide has COCO's, but nothing enforces it


def find(files: DataFiles) -> list[str]:
    """Metadata that holds only captions is no labels."""
    names = files.annotations(".jsonl", ".csv")
    return with_siblings([name for name in names if _holds_labels(files, name)], names)


def _holds_labels(files: DataFiles, name: str) -> bool:
    if name.lower().endswith(".csv"):
        is_metadata = label_table.is_hugging_face_table(files, name)
        return is_metadata and (_has_objects(files, name) or label_table.is_label_table(files, name))
    is_metadata = "metadata" in posixpath.basename(name).lower() or name == files.annotation_scope
    head = files.head(name) if is_metadata else ""
    chosen = files.settings.class_column
    return bool(_FILE_NAME.search(head) and (_LABELS.search(head) or (chosen and f'"{chosen}"' in head)))


def _has_objects(files: DataFiles, name: str) -> bool:
    header = find_header(files.head(name))
    return bool(header and "objects" in map(plain, header.headings))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    entries = [entry for name in names for entry in read_entries(files, name, findings)]
    separate_joined_classes(files, entries, findings)
    reading = reading_of(files, entries, findings, names)
    label_table.complete_from_class_folders(files, reading, findings)
    convert_to_corners(files, reading.images, _CONVENTION, findings)
    return reading


def read_entries(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    if not name.lower().endswith(".csv"):
        records = read_records(files, name, findings)
    elif _has_objects(files, name):
        records = records_of_table(files, name, findings)
    else:
        return label_table.read_entries(files, name, findings)
    class_keys = (plain_key(files.settings.class_column), *_CLASS_KEYS) if files.settings.class_column else _CLASS_KEYS
    entries = [_entry(name, place, fields(record), class_keys) for place, record in records]
    if any(not box.label for entry in entries for box in entry.boxes or []):
        findings.warn("no_class_names", name, f"has boxes without a category, each of which is an '{ONLY_CLASS}'")
        for entry in entries:
            if entry.boxes:
                entry.boxes = [box._replace(label=box.label or ONLY_CLASS) for box in entry.boxes]
    return entries


def _entry(name: str, place: str, record: dict[str, Any], class_keys: tuple[str, ...]) -> Entry:
    file_names = [value for key, value in record.items() if key.endswith("filename")]
    reference = first_of(record, "filename", "imagefilename") or (file_names[0] if len(file_names) == 1 else "")
    entry = Entry(str(reference or "").strip(), name, place, is_row=True)
    entry.split = split_named(str(record.get("split")))
    if "width" in record and "height" in record:
        entry.size = stated_size(record["width"], record["height"])
    with entry.keeping_faults():
        if "objects" not in record and record.keys() & set(_BOX_KEYS):
            entry.boxes = _boxes(record)
            return entry
        if record.get("objects") not in (None, ""):
            entry.boxes = [box for group in as_list(record["objects"] or None) for box in _boxes(fields(group))]
        stated = first_of(record, *class_keys)
        labels = [label for label in as_list(stated) if label not in ("", -1)]  # -1 hides a test label
        entry.classes = [class_name(label, "it") for label in labels]
        entry.is_one_text = bool(labels) and isinstance(stated, str)
        entry.no_class = "empty list" if stated == [] else None
    return entry


def _boxes(objects: dict[str, Any]) -> list[Box]:
    """From an object that describes one box, or that has a list of each property with an item for each box."""
    if not objects.keys() & set(_BOX_KEYS):
        raise unreadable("its objects have no 'bbox'")
    bboxes = as_list(first_of(objects, *_BOX_KEYS))
    masks = as_list(objects.get("segmentation"))
    if bboxes and not isinstance(bboxes[0], list | tuple):
        bboxes, masks = [bboxes], [objects.get("segmentation")]

    def for_each_box(keys: tuple[str, ...], default: object) -> list[Any]:
        values = first_of(objects, *keys)
        if values is None:
            return [default] * len(bboxes)
        if len(as_list(values)) != len(bboxes):
            raise unreadable(
                f"it has {counted(len(bboxes), 'box')}, but {len(as_list(values))} of a property such as the category"
            )
        return as_list(values)

    if any(for_each_box(("rotation", "angle"), 0)):
        raise unreadable("a box has a rotation, with no unit or pivot")
    has_classes = first_of(objects, *_CLASS_KEYS_OF_BOXES) is not None
    labels = for_each_box(_CLASS_KEYS_OF_BOXES, None)
    crowds = for_each_box(("iscrowd",), False)
    boxes = []
    for position, (bbox, label, crowd) in enumerate(zip(bboxes, labels, crowds, strict=True), 1):
        what = f"box {position}"
        if len(as_list(bbox)) != 4:
            raise unreadable(f"{what} is not four numbers")
        values = [number(value, f"a value of {what}") for value in bbox]
        name = class_name(label, what) if has_classes else ""
        mask = mask_of(masks[position - 1]) if len(masks) == len(bboxes) else None
        boxes.append(Box.from_xyxy(name, values, crowd=is_set(crowd))._replace(mask=mask))
    return boxes


FORMAT = format_of_either_task("huggingface", "Hugging Face metadata", find, read_entries, read)
