"""The rows of a table of boxes, and the boxes in each."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardline.core.data.instances import Box
from shardline.core.text.display import quoted
from shardline.dataset.annotations import around, is_set, number, stated_size, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.tables.box_columns import BoxColumns
from shardline.dataset.formats.tables.cells import cell_at, is_image_name, nested_value, rows_below, unguard
from shardline.dataset.formats.tables.columns import FOUR_POINTS, is_heading_of

ONLY_CLASS = "object"  # of a table that has no class column
_NO_OBJECT = ("no finding", "none", "background", "negative", "normal", "0")  # as a class in a row without a box
_INNERMOST_LIST = re.compile(r"[\[(]([^\[\]()]*)[\])]")


class Row(NamedTuple):
    line: int  # counted from 1, as an editor does
    cells: dict[str, str]  # by column
    fault: str  # why it cannot be read; empty if it can


def box_rows(files: DataFiles, name: str, text: str, table: BoxColumns) -> Iterator[Row]:
    header = table.header
    first_box_column = table.box[0]
    required = [column for column in ("filename", "class", *table.box) if column in header.columns]
    cells_needed = max(header.columns[column] for column in required) + 1
    for line, cells in rows_below(files, name, text, header):
        values = {column: cell_at(cells, position) for column, position in header.columns.items()}
        if is_heading_of(first_box_column, values[first_box_column]):  # the header again, in tables that were joined
            continue
        values["filename"] = unguard(values["filename"])
        if "class" in values:
            values["class"] = sys.intern(unguard(values["class"]))
        else:
            values["class"] = ONLY_CLASS if _has_numbers(values, table) else ""
        if _is_remark(values, table) and not files.index.has(values["filename"]):
            continue
        too_long = any(cells[len(header.headings) :])
        too_short = len(cells) < cells_needed and values["class"]
        fault = f"it has {len(cells)} cells, the header {len(header.headings)}" if too_long or too_short else ""
        yield Row(line, values, fault)


def _has_numbers(values: dict[str, str], table: BoxColumns) -> bool:
    return any(character.isdigit() for column in table.box for character in values[column])


def _is_remark(values: dict[str, str], table: BoxColumns) -> bool:
    """An empty row, a note, units or totals: no image's name, and no class together with a number."""
    has_box = values["class"] and _has_numbers(values, table)
    return not has_box and not is_image_name(values["filename"])


def thousands_mark(rows: Iterable[Row]) -> str:
    """1.280 may be a decimal, but not as an image's width: the sizes show how the table groups digits."""
    for row in rows:
        for column in ("width", "height"):
            if match := re.fullmatch(r"[1-9]([.,])\d{3}([.,]0+)?", row.cells.get(column, "")):
                return match[1]
    return ""


def _ungroup(cell: str, mark: str) -> str:
    """A number without the space, apostrophe or `mark` that sets off its thousands."""
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}[\s'’{mark}]\d{{3}}([.,]\d+)?", cell):
        return re.sub(rf"[\s'’{mark}]", "", cell, count=1)
    return cell


def image_size(row: Row, mark: str) -> tuple[float, float]:
    return stated_size(_ungroup(row.cells.get("width", ""), mark), _ungroup(row.cells.get("height", ""), mark))


def boxes_in(row: Row, table: BoxColumns, mark: str) -> list[Box]:
    """With their four numbers as they stand, unless they are four points."""
    cells = row.cells
    if row.fault:
        raise unreadable(f"line {row.line}: {row.fault}")
    if not cells["class"]:
        if any(cells[column].strip("0.,[]() ") for column in table.box):  # without a box, it has no objects
            raise unreadable(f"line {row.line}: the class is missing")
        return []
    if cells["class"].lower() in _NO_OBJECT and not _has_numbers(cells, table):
        return []
    if cells.get("rotation", "").strip("-+0.,°"):
        cause = f"line {row.line}: the box has the rotation {quoted(cells['rotation'])}, with no unit or pivot"
        raise unreadable(f"{cause}; give its four corners as x1 to y4, or delete the column if it turns no box")

    if table.box == ("bbox",):
        boxes = _listed_boxes(row)
    elif table.box == FOUR_POINTS:
        points = _numbers(row, table, mark)
        boxes = [around(cells["class"], points[0::2], points[1::2])]
    else:
        boxes = [Box.from_xyxy(cells["class"], _numbers(row, table, mark))]
    if "difficult" not in cells and "crowd" not in cells:
        return boxes
    return [box._replace(difficult=is_set(cells.get("difficult")), crowd=is_set(cells.get("crowd"))) for box in boxes]


def _numbers(row: Row, table: BoxColumns, mark: str) -> list[float]:
    cells = row.cells
    if not mark and "width" not in cells:  # nothing shows how this table groups digits
        for column in table.box:
            if re.fullmatch(r"[1-9],\d{3}", cells[column]):
                raise unreadable(f"line {row.line}: {column} is {cells[column]}, which may be a decimal or thousands")
    return [number(_ungroup(cells[column], mark), f"line {row.line}: {column}") for column in table.box]


def _listed_boxes(row: Row) -> list[Box]:
    """From `[1, 2, 3, 4]`, `1 2 3 4`, or a list of such lists with one class or a list of classes."""
    cell = row.cells["bbox"]
    lists = [text for text in _INNERMOST_LIST.findall(cell) or [cell] if text.strip()]
    labels = nested_value(row.cells["class"])
    if not isinstance(labels, list):
        labels = [row.cells["class"]] * max(len(lists), 1)
    if len(labels) != len(lists):
        raise unreadable(f"line {row.line}: bbox does not have one box for each class")
    boxes = []
    for label, text in zip(labels, lists, strict=True):
        words = re.findall(r"[^\s,;]+", text)
        if len(words) != 4:
            raise unreadable(f"line {row.line}: bbox is {quoted(cell)}, which is not four numbers")
        boxes.append(Box.from_xyxy(str(label), (number(word, f"line {row.line}: a value of bbox") for word in words)))
    return boxes
