"""Which columns of a table hold its boxes, from its header or, without one, from what its rows look like."""

import re
from collections import Counter
from typing import NamedTuple

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.formats.common import box_layouts
from shardline.dataset.formats.common.box_layouts import Convention
from shardline.dataset.formats.tables.cells import Header, find_header, first_image_row, first_rows, is_image_name
from shardline.dataset.formats.tables.columns import CORNERS, FOUR_POINTS, plain, position_of
from shardline.dataset.formats.tables.writing import COLUMNS

FIX = f"Its header should be {','.join(COLUMNS)}."

# The orders that tables without a header are known to have, by their kinds of cell: image, text or number.
_ORDERS = {
    "INNTNNNN": COLUMNS,
    "INNNNT": ("filename", *CORNERS, "class"),  # keras-retinanet
    "INNNNTNN": ("filename", *CORNERS, "class", "width", "height"),  # SKU-110K
    "ITNNNN": ("filename", "class", *CORNERS),
    "INNNN": ("filename", *CORNERS),
    "TNNNNINN": ("class", *CORNERS, "filename", "width", "height"),  # makesense.ai, as x, y, width, height
}
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")


class BoxColumns(NamedTuple):
    header: Header  # its `columns` are only those that are read
    box: tuple[str, ...]  # the columns that hold one box
    convention: Convention | None  # what their four numbers may mean; None where they are named as corners


def is_headless_box_table(text: str) -> bool:
    """Whether the rows name an image and have four numbers in a row, with no header above them."""
    start = first_image_row(text)
    return bool(start and re.fullmatch(r"T?I[NT]*NNNN[NT]*|TNNNNINN", _kinds_of_cells(text, start)))


def box_columns(text: str, where: str, class_column: str | None = None) -> BoxColumns:
    header = find_header(text)
    if not header:
        return _without_header(text, where)
    columns = dict(header.columns)
    if (chosen := position_of(class_column, header.headings)) is not None:
        columns["class"] = chosen
    box, convention = _box_in(columns, header)
    if missing := [column for column in ("filename", *box) if column not in columns]:
        raise bad_input(where, f"the table has no column {', '.join(missing)}", FIX)
    if "class" not in columns and box == CORNERS and (unread := unread_headings(header)):
        cause = f"the table has no column class, unless that is {quoted(unread[0])}"
        raise bad_input(where, cause, "Name the column of the classes in data.class_column.")

    headings = [plain(heading) for heading in header.headings]
    for column, position in columns.items():
        if column != "score" and headings.count(headings[position]) > 1:  # a box's score is not read
            raise bad_input(where, f"the table has two {column} columns", "Delete one of them.")
    return BoxColumns(header._replace(columns=columns), box, convention)


def unread_headings(header: Header) -> list[str]:
    read = set(header.columns.values())
    return [heading for position, heading in enumerate(header.headings) if heading and position not in read]


def _box_in(columns: dict[str, int], header: Header) -> tuple[tuple[str, ...], Convention | None]:
    """Where a box has a size and no columns of its own for that, it takes `width` and `height` from `columns`."""
    if columns.keys() & {"x3", "y3", "x4", "y4"}:
        return FOUR_POINTS, None
    if columns.keys() & {"xmax", "ymax"}:
        return CORNERS, None
    if "bbox" in columns:
        return ("bbox",), box_layouts.named_in(header.headings[columns["bbox"]]) or box_layouts.UNDOCUMENTED

    for side in ("width", "height"):
        if f"box_{side}" not in columns and side in columns:
            columns[f"box_{side}"] = columns.pop(side)
    size = ("box_width", "box_height")
    if not columns.keys() & set(size):
        return CORNERS, None
    if "centre_x" in columns:
        return ("centre_x", "centre_y", *size), box_layouts.only("cxcywh")
    if "xmin" in columns:
        return ("xmin", "ymin", *size), box_layouts.only("xywh")
    return ("x", "y", *size), Convention(usual="xywh", others=("cxcywh",))


def _without_header(text: str, where: str) -> BoxColumns:
    start = first_image_row(text)
    order = _ORDERS.get(_kinds_of_cells(text, start)) if start else None
    if not start or not order:
        cause = "this is a workbook, not CSV text" if text.startswith("PK") else "the table has no header row"
        raise bad_input(where, cause, FIX)
    header = start._replace(headings=[""] * len(order), columns={column: order.index(column) for column in order})
    if order[0] == "class":
        return BoxColumns(header, CORNERS, Convention(usual="xywh", others=("xyxy", "cxcywh")))
    return BoxColumns(header, CORNERS, Convention(usual="xyxy", others=("xywh", "cxcywh")))


def _kinds_of_cells(text: str, start: Header) -> str:
    """A letter for each cell of the commonest kind of row. Rows of images without objects do not count."""
    kinds = Counter("".join(map(_kind, cells)).rstrip("-") for cells in first_rows(text[:100_000], start))
    complete = [row for row, _ in kinds.most_common() if "-" not in row and "NNNN" in row]
    return complete[0] if complete else ""


def _kind(cell: str) -> str:
    if not cell:
        return "-"
    if is_image_name(cell):
        return "I"
    return "N" if _NUMBER.fullmatch(cell) else "T"
