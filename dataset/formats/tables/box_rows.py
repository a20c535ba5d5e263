"""The rows of a table of boxes, and the boxes in each."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator

from shardline.core.data.instances import Box
from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, Unusable, around, is_set, number, stated_size, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.entries import Entry
from shardline.dataset.formats.tables import split_cells
from shardline.dataset.formats.tables.box_columns import BoxColumns
from shardline.dataset.formats.tables.cells import cell_at, is_image_name, nested_value, rows_below, unguard
from shardline.dataset.formats.tables.columns import FOUR_POINTS, is_heading_of

ONLY_CLASS = "object"  # of a table that has no class column
_NO_OBJECT = ("no finding", "none", "background", "negative", "normal", "0")  # as a class in a row without a box
_INNERMOST_LIST = re.compile(r"[\[(]([^\[\]()]*)[\])]")

_Cells = dict[str, str]  # of one row, by column


def row_entries(files: DataFiles, name: str, text: str, table: BoxColumns, findings: Findings) -> Iterable[Entry]:
    """Rows that agree in their image, split and size share an entry: one for each row is a third slower."""
    rows = deque(_rows(files, name, text, table))
    mark = _thousands_mark(cells for _, cells, _ in rows)
    split_cells.warn_of_unknown_splits((cells.get("split", "") for _, cells, _ in rows), name, findings)
    entries: dict[object, Entry] = {}
    while rows:  # they are let go as they become boxes, so that the table is never in memory twice
        line, cells, misfit = rows.popleft()
        split = split_cells.split_of_row(cells)
        sides = cells.get("width", ""), cells.get("height", "")
        if not (entry := entries.get(key := (cells["filename"], split, sides))):
            size = stated_size(*(_ungroup(side, mark) for side in sides)) if "width" in cells else None
            entry = entries[key] = Entry(cells["filename"], name, f"line {line}", size=size, split=split, is_row=True)
        try:
            if misfit:
                raise unreadable(misfit)
            entry.boxes = entry.boxes or []
            entry.boxes += _boxes_in(cells, table, mark)
        except Unusable as fault:
            entry.fault = entry.fault or unreadable(f"{name}, line {line}: {fault}")
    return entries.values()


def _rows(files: DataFiles, name: str, text: str, table: BoxColumns) -> Iterator[tuple[int, _Cells, str]]:
    """Each row's line number, its cells, and why they do not fit the header, if that is so."""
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
        if not values["filename"]:
            raise bad_input(files.where(name), f"line {line} has no file name", "Fill in every row.")
        too_long = any(cells[len(header.headings) :])
        too_short = len(cells) < cells_needed and values["class"]
        fault = f"it has {len(cells)} cells, the header {len(header.headings)}" if too_long or too_short else ""
        yield line, values, fault


def _has_numbers(values: _Cells, table: BoxColumns) -> bool:
    return any(character.isdigit() for column in table.box for character in values[column])


def _is_remark(values: _Cells, table: BoxColumns) -> bool:
    """An empty row, a note, units or totals: no image's name, and no class together with a number."""
    has_box = values["class"] and _has_numbers(values, table)
    return not has_box and not is_image_name(values["filename"])


def _thousands_mark(rows: Iterable[_Cells]) -> str:
    """1.280 may be a decimal, but not as an image's width: the sizes show how the table groups digits."""
    for cells in rows:
        for column in ("width", "height"):
            if match := re.fullmatch(r"[1-9]([.,])\d{3}([.,]0+)?", cells.get(column, "")):
                return match[1]
    return ""


def _ungroup(cell: str, mark: str) -> str:
    """A number without the space, apostrophe or `mark` that sets off its thousands."""
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}[\s'’{mark}]\d{{3}}([.,]\d+)?", cell):
        return re.sub(rf"[\s'’{mark}]", "", cell, count=1)
    return cell


def _boxes_in(cells: _Cells, table: BoxColumns, mark: str) -> list[Box]:
    """With their four numbers as they stand, unless they are four points."""
    if not cells["class"]:
        if any(cells[column].strip("0.,[]() ") for column in table.box):  # without a box, it has no objects
            raise unreadable("the class is missing")
        return []
    if cells["class"].lower() in _NO_OBJECT and not _has_numbers(cells, table):
        return []
    if cells.get("rotation", "").strip("-+0.,°"):
        cause = f"the box has the rotation {quoted(cells['rotation'])}, with no unit or pivot"
        raise unreadable(f"{cause}; give its four corners as x1 to y4, or delete the column if it turns no box")

    if table.box == ("bbox",):
        boxes = _listed_boxes(cells)
    elif table.box == FOUR_POINTS:
        points = _numbers(cells, table, mark)
        boxes = [around(cells["class"], points[0::2], points[1::2])]
    else:
        boxes = [Box.from_xyxy(cells["class"], _numbers(cells, table, mark))]
    if "difficult" not in cells and "crowd" not in cells:
        return boxes
    return [box._replace(difficult=is_set(cells.get("difficult")), crowd=is_set(cells.get("crowd"))) for box in boxes]


def _numbers(cells: _Cells, table: BoxColumns, mark: str) -> list[float]:
    if not mark and "width" not in cells:  # nothing shows how this table groups digits
        for column in table.box:
            if re.fullmatch(r"[1-9],\d{3}", cells[column]):
                raise unreadable(f"{column} is {cells[column]}, which may be a decimal or thousands")
    return [number(_ungroup(cells[column], mark), column) for column in table.box]


def _listed_boxes(cells: _Cells) -> list[Box]:
    """From `[1, 2, 3, 4]`, `1 2 3 4`, or a list of such lists with one class or a list of classes."""
    cell = cells["bbox"]
    lists = [text for text in _INNERMOST_LIST.findall(cell) or [cell] if text.strip()]
    labels = nested_value(cells["class"])
    if not isinstance(labels, list):
        labels = [cells["class"]] * max(len(lists), 1)
    if len(labels) != len(lists):
        raise unreadable("bbox does not have one box for each class")
    boxes = []
    for label, text in zip(labels, lists, strict=True):
        words = re.findall(r"[^\s,;]+", text)
        if len(words) != 4:
            raise unreadable(f"bbox is {quoted(cell)}, which is not four numbers")
        boxes.append(Box.from_xyxy(str(label), (number(word, "a value of bbox") for word in words)))
    return boxes
