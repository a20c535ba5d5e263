"""The import and export files of Vertex AI and AutoML, as CSV or JSON Lines. Their boxes are fractions of the sides."""

import re
from typing import Any

from shardline.core.data.instances import Box
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings, Reading, around, number, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named, with_siblings
from shardline.dataset.formats.common.entries import Entry, class_name, format_of_either_task, reading_of
from shardline.dataset.formats.exports.json_files import as_list, fields, first_of, read_records
from shardline.dataset.formats.tables import vertex_rows
from shardline.dataset.formats.tables.cells import TABLE_SUFFIXES, first_image_row, is_remark, rows_below

_CONTENT = re.compile(r'(?i)"image_?Gcs_?Uri"\s*:')
_ML_USE = "aiplatform.googleapis.com/mluse"
_LARGEST_FRACTION = 2.0


def find(files: DataFiles) -> list[str]:
    names = files.annotations(".jsonl", ".json", *TABLE_SUFFIXES)
    return with_siblings([name for name in names if _is_export(name, files.head(name))], names)


def _is_export(name: str, head: str) -> bool:
    if name.lower().endswith(TABLE_SUFFIXES):
        return vertex_rows.is_vertex_table(head)
    return bool(_CONTENT.search(head))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    entries = [entry for name in names for entry in read_entries(files, name, findings)]
    reading = reading_of(files, entries, findings, names, "ML_USE")
    unassigned = [image for image in reading.images if not image.split]
    holds_some_out = any(entry.split in ("eval", "test") for entry in entries)
    if holds_some_out and unassigned and any(image.split == "train" for image in reading.images):
        findings.repaired(
            "unassigned", unassigned[0].origin, f"{counted(len(unassigned), 'image')} in no split; trained on"
        )
        for image in unassigned:
            image.split = "train"
    return reading


def read_entries(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    if name.lower().endswith(TABLE_SUFFIXES):
        return _table_entries(files, name, findings)
    return [_json_entry(name, place, fields(record)) for place, record in read_records(files, name, findings)]


def _json_entry(name: str, place: str, record: dict[str, Any]) -> Entry:
    entry = Entry(str(record.get("imagegcsuri") or ""), name, place, units="fractions", is_row=True)
    entry.split = split_named(str(fields(record.get("dataitemresourcelabels")).get(_ML_USE)))
    with entry.keeping_faults():
        classes = as_list(first_of(record, "classificationannotation", "classificationannotations"))
        entry.classes = [class_name(fields(annotation).get("displayname"), "it") for annotation in classes]
        if "boundingboxannotations" in record:
            annotations = enumerate(as_list(record["boundingboxannotations"]), 1)
            entry.boxes = [_json_box(fields(annotation), f"box {position}") for position, annotation in annotations]
    return entry


def _json_box(annotation: dict[str, Any], what: str) -> Box:
    """An export leaves out a value of 0."""
    xs = [number(annotation.get("xmin", 0), f"xMin of {what}"), number(annotation.get("xmax"), f"xMax of {what}")]
    ys = [number(annotation.get("ymin", 0), f"yMin of {what}"), number(annotation.get("ymax"), f"yMax of {what}")]
    return _in_fractions(Box(ys[0], xs[0], ys[1], xs[1], class_name(annotation.get("displayname"), what)))


def _in_fractions(box: Box) -> Box:
    if max(box.xyxy) > _LARGEST_FRACTION:
        raise unreadable(f"a box has the value {max(box.xyxy):g}, but Vertex AI's are shares of a side, 0 to 1")
    return box


def _table_entries(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    text = files.whole_set_text(name, findings)
    start = first_image_row(text)
    if not start:
        raise bad_input(files.where(name), "no row names an image", "Export it again.")
    rows = []
    for line, cells in rows_below(files, name, text, start):
        if parts := vertex_rows.divided(cells):
            rows.append((line, *parts))
        elif not is_remark(cells):
            raise bad_input(files.where(name), f"line {line} names no image", "Correct that line.")
    holds_boxes = any(vertex_rows.has_box_cells(cells) and any(cells[1:]) for *_, cells in rows)

    entries = []
    for line, use, image, cells in rows:
        entry = Entry(image, name, f"line {line}", units="fractions", split=split_named(use), is_row=True)
        with entry.keeping_faults():
            if use and not entry.split and use.lower() != "unassigned":
                raise unreadable(f"{quoted(use)} is not TRAINING, VALIDATION, TEST or UNASSIGNED")
            if holds_boxes:
                entry.boxes = _row_boxes(cells)
            else:
                entry.classes = [cell for cell in cells if cell]
        entries.append(entry)
    return entries


def _row_boxes(cells: list[str]) -> list[Box] | None:
    """A path alone is an unlabelled image. With empty cells after it, it is an image without objects."""
    if not any(cells):
        return [] if cells else None
    label, *coordinates = cells
    if not vertex_rows.has_box_cells(cells) or any(coordinates[vertex_rows.BOX_CELLS :]):
        raise unreadable("the box is not X_MIN,Y_MIN,,,X_MAX,Y_MAX,, or four corners")
    corners = [0, 4]
    corners += [start for start in (2, 6) if any(coordinates[start : start + 2])]
    coordinates.append("")
    xs = [number(coordinates[start], "an x of the box") for start in corners]
    ys = [number(coordinates[start + 1], "a y of the box") for start in corners]
    return [_in_fractions(around(class_name(label, "the box"), xs, ys))]


FORMAT = format_of_either_task("vertex", "Vertex AI CSV or JSONL", find, read_entries, read)
