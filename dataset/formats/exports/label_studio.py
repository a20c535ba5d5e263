"""Label Studio's exports: JSON, with each task whole, and JSON-MIN and CSV, with a flat record for each annotation.

A target storage gets a file for each annotation or task, named by its number, often with no extension.
"""

import posixpath
import re
from collections import defaultdict
from typing import Any, NamedTuple
from urllib.parse import unquote

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, Reading, is_set, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import without_upload_prefix
from shardline.dataset.files.split_names import with_siblings
from shardline.dataset.formats.common.entries import Entry, format_of_either_task, reading_of
from shardline.dataset.formats.exports.json_files import as_list, fields, first_of, plain_key, read_records
from shardline.dataset.formats.exports.label_studio_regions import fill_entry
from shardline.dataset.formats.tables.cells import TABLE_SUFFIXES, is_image_name, records_of_table
from shardline.dataset.formats.tables.label_columns import is_label_studio_table

_CONTENT = re.compile(
    r'(?is)"(from_?name|was_?cancelled|lead_?time|(rectangle|polygon|ellipse)labels)"\s*:'
    r'|"annotator"\s*:.*"annotation_?id"\s*:|"annotation_?id"\s*:.*"annotator"\s*:|"(inner_id|file_upload)"\s*:'
)
_BOOKKEEPING = {"id", "annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement", "reviews"}
_USUAL_CHOICE_NAMES = ("choice", "choices", "label", "labels", "class", "category")

_Record = dict[str, Any]


class _Annotation(NamedTuple):
    """One person's work on one task."""

    rank: tuple[bool, str]  # the ground truth goes first, and then the newest
    values: list[_Record]


class _Task(NamedTuple):
    place: str
    data: _Record
    annotations: list[_Annotation]
    shared_id: str = ""  # where its other annotations may be in other files


def find(files: DataFiles) -> list[str]:
    numbered = [name for name in files.annotations(*"0123456789") if posixpath.basename(name).isdecimal()]
    names = files.annotations(".json", ".jsonl", *TABLE_SUFFIXES) + numbered
    return with_siblings([name for name in names if _is_export(files, name)], names)


def _is_export(files: DataFiles, name: str) -> bool:
    if name.lower().endswith(TABLE_SUFFIXES):
        return is_label_studio_table(files.head(name))
    return bool(_CONTENT.search(files.head(name)))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    tasks = _joined({name: _read_tasks(files, name, findings) for name in names})
    entries = [_entry(files, task, name, findings) for name in names for task in tasks.pop(name)]
    # An upload's name loses its spaces and brackets.
    originals = {_as_uploaded(name): name for name in map(posixpath.basename, files.images)}
    for entry in entries:
        if not files.index.has(entry.reference):
            uploaded = without_upload_prefix(posixpath.basename(entry.reference))
            entry.reference = originals.get(uploaded, entry.reference)
    return reading_of(files, entries, findings, names)


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def _joined(tasks_by_file: dict[str, list[_Task]]) -> dict[str, list[_Task]]:
    """A task whose annotations are in several files goes to the first."""
    firsts: dict[str, _Task] = {}
    joined: dict[str, list[_Task]] = {name: [] for name in tasks_by_file}
    for name, tasks in tasks_by_file.items():
        for task in tasks:
            first = firsts.setdefault(task.shared_id, task) if task.shared_id else task
            if first is task:
                joined[name].append(task)
            else:
                first.annotations.extend(task.annotations)
    return joined


def read_entries(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    return [_entry(files, task, name, findings) for task in _read_tasks(files, name, findings)]


def _read_tasks(files: DataFiles, name: str, findings: Findings) -> list[_Task]:
    read_file = records_of_table if name.lower().endswith(TABLE_SUFFIXES) else read_records
    records = [(place, fields(record)) for place, record in read_file(files, name, findings)]
    chosen = plain_key(files.settings.class_column or "")
    if any("result" in record and "task" in record for _, record in records):
        return [_task_in_annotation(place, record, chosen) for place, record in records]
    if any(record.keys() & {"annotations", "completions"} and "data" in record for _, record in records):
        return [_whole_task(place, record, chosen) for place, record in records]
    return _flat_tasks(records, files.where(name), chosen)


def _entry(files: DataFiles, task: _Task, name: str, findings: Findings) -> Entry:
    """A task that nobody has annotated stays unlabelled, whatever a model has predicted for it."""
    entry = Entry("", name, task.place)
    with entry.keeping_faults():
        entry.reference = _image_in(task.data)
        if not task.annotations:
            return entry
        chosen = max(reversed(task.annotations), key=lambda annotation: annotation.rank)
        if len(task.annotations) > 1:
            which = "the ground truth" if chosen.rank[0] else "the newest"
            message = f"{quoted(entry.reference)} has {len(task.annotations)} annotations; {which} is used"
            findings.repaired("several_annotations", name, message)
        fill_entry(entry, chosen.values, files.keeps_masks)
    return entry


def _path_in(address: object) -> str:
    """The image file that a task's address ends in, or empty text. Nothing is ever fetched."""
    if not isinstance(address, str):
        return ""
    if is_image_name(address.strip()) and "?" not in address:
        return address.strip()
    path, _, query = address.strip().partition("?")
    local_file = re.search(r"(?:^|&)d=([^&]*)", query)  # as in /data/local-files/?d=photos/1.jpg
    path = "/" + unquote(local_file[1]) if local_file else path
    return path if is_image_name(path) else ""


def _image_in(data: _Record) -> str:
    paths = {key: path for key, value in data.items() if (path := _path_in(value))}
    if "image" in paths:
        return paths["image"]
    if len({posixpath.basename(path) for path in paths.values()}) > 1:
        raise unreadable("the task has several images, and none is called 'image'")
    fallback = data.get("image")
    return next(iter(paths.values()), fallback if isinstance(fallback, str) else "")


def _task_in_annotation(place: str, annotation: _Record, chosen: str) -> _Task:
    task = fields(annotation.get("task"))
    whole = _whole_task(place, task | {"annotations": [annotation]}, chosen)
    return whole._replace(shared_id=repr([task.get("id"), list(map(_path_in, whole.data.values()))]) if task else "")


def _whole_task(place: str, task: _Record, chosen: str) -> _Task:
    """`chosen` names the control whose choice is the class, where there are several."""
    annotations = []
    for annotation in map(fields, as_list(first_of(task, "annotations", "completions"))):
        if is_set(annotation.get("wascancelled")) or is_set(annotation.get("skipped")):
            continue
        results = list(map(fields, as_list(annotation.get("result"))))
        if chosen:
            results = [result for result in results if not _is_other_choice(result, chosen)]
        values = [_with_size(fields(result["value"]), result) for result in results if "value" in result]
        annotations.append(_Annotation(_rank(annotation), values))
    return _Task(place, fields(task.get("data")), annotations)


def _is_other_choice(result: _Record, chosen: str) -> bool:
    is_choice = fields(result.get("value")).keys() & {"choices", "taxonomy"}
    return bool(is_choice) and plain_key(str(result.get("fromname"))) != chosen


def _with_size(value: _Record, result: _Record) -> _Record:
    return {key: result.get(key) for key in ("originalwidth", "originalheight")} | value


def _rank(annotation: _Record) -> tuple[bool, str]:
    return is_set(annotation.get("groundtruth")), str(first_of(annotation, "updatedat", "createdat") or "")


def _flat_tasks(records: list[tuple[str, _Record]], where: str, chosen: str) -> list[_Task]:
    has_chosen = chosen and any(chosen in record for _, record in records)
    choice_key = chosen if has_chosen else _choice_key([record for _, record in records], where)
    tasks: dict[str, _Task] = {}
    for place, record in records:
        images = sorted(filter(None, map(_path_in, record.values())))
        task = tasks.setdefault(repr([record.get("id", place), images]), _Task(place, record, []))
        values = [fields(item) for value in record.values() for item in as_list(value) if isinstance(item, dict)]
        if isinstance(record.get(choice_key), str | int) and record[choice_key] != "":
            values.append({"choices": record[choice_key]})
        if values or record.get("annotationid", True) not in (None, ""):
            task.annotations.append(_Annotation(_rank(record), values))
    return list(tasks.values())


def _choice_key(records: list[_Record], where: str) -> str:
    """A single choice is plain text, like the task's own data. It is known by a usual name, or as the only text."""
    texts = defaultdict(list)
    for record in records:
        for key, value in record.items():
            if key not in _BOOKKEEPING and isinstance(value, str | int) and value != "":
                texts[key].append(value)
    keys = [key for key, values in texts.items() if key != "image" and not any(map(_path_in, values))]
    usual = [key for key in _USUAL_CHOICE_NAMES if key in keys]
    if usual or len(keys) == 1:
        return (usual or keys)[0]
    has_regions = any(fields(item) for record in records for value in record.values() for item in as_list(value))
    if keys and not has_regions:
        cause = f"either {quoted(keys[0])} or {quoted(keys[1])} could be the chosen class"
        raise bad_input(where, cause, "Name it in data.class_column, or export the project as JSON.")
    return ""


FORMAT = format_of_either_task("labelstudio", "Label Studio JSON", find, read_entries, read)
