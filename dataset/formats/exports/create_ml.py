"""Create ML's JSON: a list of images, each with boxes by their centre. LabelImg writes one such file for each image."""

import posixpath
import re
from typing import Any

from shardline.core.data.instances import Box
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, Reading, Unusable, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.files.split_names import with_siblings
from shardline.dataset.formats.common.box_layouts import Convention, convert_to_corners
from shardline.dataset.formats.common.entries import Entry, class_name, reading_of
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.exports import json_files
from shardline.dataset.formats.exports.json_files import as_list, fields, first_of, numbers

_IMAGE = re.compile(r'(?i)"(image(_?(file)?_?name|_?file)?|file_?name|path)"\s*:\s*"')
_BOX = re.compile(r'(?i)"annotations?"\s*:\s*[\[{](?s:.*)"coordinates"\s*:\s*\{')
_NO_BOXES = re.compile(r'(?i)"annotations?"\s*:\s*\[\s*\]')
_CONVENTION = Convention(usual="cxcywh", others=("xywh",))  # converters often write the corner for the centre


def find(files: DataFiles) -> list[str]:
    """A file without boxes counts only if another has some, and so does a damaged one with an image's name."""
    names = files.annotations(".json")
    found = []
    without_boxes = []
    for name in names:
        head = files.head(name)
        if not _IMAGE.search(head):
            continue
        if _BOX.search(head):
            found.append(name)
        elif head.lstrip().startswith("[") and _NO_BOXES.search(head):
            without_boxes.append(name)
    if not found:
        return []
    damaged = json_files.damaged_beside(files, filter(files.index.has_namesake, found), set(names) - set(found))
    return sorted({*with_siblings(found, names), *without_boxes, *damaged})


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    of_one_image = {name for name in names if files.index.has_namesake(name)}
    of_many = [name for name in names if name not in of_one_image]
    entries = [_entry(name, *record) for name in of_many for record in json_files.read_records(files, name, findings)]
    for name in sorted(of_one_image):
        entries += _entries_of_one(files, name, findings)
    reading = reading_of(files, entries, findings, of_many, task="detection")
    convert_to_corners(files, reading.images, _CONVENTION, findings)
    return reading


def _entries_of_one(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    """A fault costs only the image of the file's name, which also outranks a stale name inside."""
    own_name = without_suffix(posixpath.basename(name))
    try:
        entries = [_entry(name, *record) for record in json_files.records_in(files.text(name, findings))]
    except Unusable as fault:
        return [Entry(own_name, name, fault=fault)]
    if len(entries) == 1 and stem_of(entries[0].reference) != stem_of(own_name):
        message = f"names {quoted(entries[0].reference)}; paired with {own_name} by file name"
        findings.repaired("stale_filename", name, message)
        entries[0].reference = own_name
    return entries


def _entry(name: str, place: str, value: dict[str, Any]) -> Entry:
    record = fields(value)
    reference = first_of(record, "image", "imagefilename", "imagename", "imagefile", "filename", "path")
    entry = Entry(str(reference or "").strip(), name, place)
    with entry.keeping_faults():
        if not record.keys() & {"annotations", "annotation"}:
            raise unreadable("it has no list called 'annotations'")
        annotations = as_list(first_of(record, "annotations", "annotation"))
        entry.boxes = [
            _box(fields(annotation), f"box {position}") for position, annotation in enumerate(annotations, 1)
        ]
    return entry


def _box(annotation: dict[str, Any], what: str) -> Box:
    coordinates = fields(annotation.get("coordinates"))
    if first_of(annotation | coordinates, "rotation", "angle"):
        raise unreadable(f"{what} has a rotation, which Create ML does not define")
    values = numbers(coordinates, ("x", "y", "width", "height"), what)
    return Box.from_xyxy(class_name(annotation.get("label"), what), values)


FORMAT = Format(name="createml", description="Create ML JSON", tasks=("detection",), find=find, read=read)
