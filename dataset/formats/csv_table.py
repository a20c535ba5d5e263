"""The classic CSV: one row for each box, as xml_to_csv.py writes it and as spreadsheets save it again."""

import csv
import io
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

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
from shardline.dataset.files.split_names import split_named, splits_of_files, with_siblings
from shardline.dataset.formats.common.format import Format
from shardline.vision.images import IMAGE_SUFFIXES

COLUMNS = ("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax")
TABLE_NAME = "labels.csv"  # what `write` calls its table
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_REQUIRED = ("filename", "class", *_CORNERS)
# The headings of each column, best first, without case, spaces and punctuation.
_HEADINGS = {
    "filename": ("filename", "imagename", "imagepath", "filepath", "image", "file", "path", "imageid", "frame"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "class": ("class", "classname", "label", "labelname", "category", "name", "classid"),
    "xmin": ("xmin", "x1"),
    "ymin": ("ymin", "y1"),
    "xmax": ("xmax", "x2"),
    "ymax": ("ymax", "y2"),
    "difficult": ("difficult",),
    "split": ("split",),
}
_SEPARATORS = ",;\t| "
_LINES_ABOVE_HEADER = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_FIX = f"Its header should be {','.join(COLUMNS)}."


class _Header(NamedTuple):
    line: int  # counted from 0
    separator: str
    cells: list[str]
    columns: dict[str, int]  # the position of each known column


class _Row(NamedTuple):
    line: int  # counted from 1, as an editor does
    cells: dict[str, str]  # by column
    fault: str  # why it cannot be read; empty if it can


def find(files: DataFiles) -> list[str]:
    names = files.annotations(".csv", ".tsv")
    if names == [files.annotation_scope]:
        return names
    headers = {name: _header(files.head(name)) for name in names}
    found = [name for name, header in headers.items() if header and header.columns.keys() & set(_CORNERS)]
    return with_siblings(found, names)


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    images = []
    splits = splits_of_files(names)
    for name in names:
        images += _read_table(files, name, splits[name], findings)
    named_after_splits = [name for name in names if splits[name]]
    return Reading("detection", images, ", ".join(named_after_splits) or "the split column")


def _read_table(files: DataFiles, name: str, split: str | None, findings: Findings) -> list[Annotated]:
    by_reference = defaultdict(list)
    for row in _rows(files, name, files.whole_set_text(name, findings)):
        by_reference[row.cells["filename"]].append(row)
    if nameless := by_reference.get(""):
        raise bad_input(files.where(name), f"line {nameless[0].line} has no file name", "Fill in every row.")
    thousands_mark = _thousands_mark(row for rows in by_reference.values() for row in rows)
    by_image = _rows_by_image(files, name, by_reference, findings)

    # Rows are let go as they become boxes, so that a large table is never in memory twice.
    by_reference.clear()
    images = []
    while by_image:
        image, rows = by_image.popitem()
        try:
            annotated = Annotated(image, files.source(image), name, split=split)
            images.append(_fill(annotated, rows, thousands_mark))
        except Unusable as fault:
            findings.skip_unusable(image, Unusable(fault.kind, f"{name}, {fault}"))
    return images


def _rows_by_image(
    files: DataFiles, name: str, by_reference: dict[str, list[_Row]], findings: Findings
) -> dict[str, list[_Row]]:
    """A table may spell one image's name in several ways."""
    by_image: dict[str, list[_Row]] = defaultdict(list)
    for reference, rows in by_reference.items():
        try:
            image = files.index.find(reference, name)
            if not image:
                raise Unusable("missing_image", f"line {rows[0].line}: there is no image {quoted(reference)}")
            by_image[image] += rows
        except Unusable as fault:
            findings.skip_unusable(name, fault)
    return by_image


def image_names(files: DataFiles, name: str) -> list[str]:
    """The images that a table mentions, for where it only gives the split."""
    text = files.whole_set_text(name, Findings())
    header = _header(text)
    if not header or "filename" not in header.columns:
        return []
    position = header.columns["filename"]
    return [_unguard(cells[position]) for _, cells in _records(files, name, text, header) if len(cells) > position]


def _plain(heading: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.lower())


def _header(text: str) -> _Header | None:
    """The line and separator that show the most known headings."""
    best = None
    most_columns = 0
    first_lines = text[:100_000].split("\n")[:_LINES_ABOVE_HEADER]
    for line, content in enumerate(first_lines):
        for separator in _SEPARATORS:
            try:
                headings = next(csv.reader([content], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            cells = [_plain(heading) for heading in headings]
            columns = _known_columns(cells)
            if len(columns) > most_columns:
                best = _Header(line, separator, cells, columns)
                most_columns = len(columns)
    return best


def _known_columns(cells: list[str]) -> dict[str, int]:
    columns = {}
    for column, headings in _HEADINGS.items():
        if present := [heading for heading in headings if heading in cells]:
            columns[column] = cells.index(present[0])
    return columns


def _records(files: DataFiles, name: str, text: str, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of each row below the header."""
    lines = io.StringIO(text)
    for _ in range(header.line + 1):
        lines.readline()
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    first_line = header.line + 2
    line = first_line
    try:
        for cells in reader:
            swallowed_a_row = any("\n" in cell and header.separator in cell for cell in cells)
            if swallowed_a_row and len(cells) != len(header.cells):
                raise csv.Error("a quote is never closed")
            yield line, [cell.strip() for cell in cells]
            line = first_line + reader.line_num
    except csv.Error as error:
        raise bad_input(files.where(name), f"line {line} is not valid CSV ({error})", "Correct that line.") from None


def _required_header(files: DataFiles, name: str, text: str) -> _Header:
    header = _header(text)
    if not header:
        cause = "this is a workbook, not CSV text" if text.startswith("PK") else "the table has no header row"
        raise bad_input(files.where(name), cause, _FIX)
    if missing := [column for column in _REQUIRED if column not in header.columns]:
        raise bad_input(files.where(name), f"the table has no column {', '.join(missing)}", _FIX)
    for column, position in header.columns.items():
        if header.cells.count(header.cells[position]) > 1:
            raise bad_input(files.where(name), f"the table has two {column} columns", "Delete one of them.")
    return header


def _rows(files: DataFiles, name: str, text: str) -> Iterator[_Row]:
    header = _required_header(files, name, text)
    cells_needed = max(header.columns[column] for column in _REQUIRED) + 1
    for line, cells in _records(files, name, text, header):
        values = {column: cells[index] if index < len(cells) else "" for column, index in header.columns.items()}
        if _plain(values["xmin"]) in _HEADINGS["xmin"]:  # the header again, in tables that were joined
            continue
        values["filename"] = _unguard(values["filename"])
        values["class"] = sys.intern(_unguard(values["class"]))
        if _is_remark(values) and not files.index.has(values["filename"]):
            continue
        too_long = any(cells[len(header.cells) :])
        too_short = len(cells) < cells_needed and values["class"]
        fault = f"it has {len(cells)} cells, the header {len(header.cells)}" if too_long or too_short else ""
        yield _Row(line, values, fault)


def _is_remark(values: dict[str, str]) -> bool:
    """An empty row, a note, units or totals: no image's name, and no class together with a number."""
    has_box = values["class"] and any(character.isdigit() for corner in _CORNERS for character in values[corner])
    return not has_box and not values["filename"].lower().endswith(IMAGE_SUFFIXES)


def _guard(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _thousands_mark(rows: Iterable[_Row]) -> str:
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


def _fill(image: Annotated, rows: list[_Row], thousands_mark: str) -> Annotated:
    """Give an image the boxes, size and split that its rows state."""
    sizes = set()
    for row in rows:
        if row.fault:
            raise unreadable(f"line {row.line}: {row.fault}")
        width = _ungroup(row.cells.get("width", ""), thousands_mark)
        height = _ungroup(row.cells.get("height", ""), thousands_mark)
        sizes.add(stated_size(width, height))
        image.split = split_named(row.cells.get("split", "")) or image.split
        if row.cells["class"]:
            image.boxes.append(_box(row, thousands_mark))
        elif any(row.cells[corner].strip("0.,") for corner in _CORNERS):  # without corners, it has no objects
            raise unreadable(f"line {row.line}: the class is missing")
    if len(sizes - {(0, 0)}) > 1:
        raise Unusable("wrong_size", f"line {rows[0].line} and later rows give this image different sizes")
    image.size = max(sizes) if "width" in rows[0].cells else None
    return image


def _box(row: _Row, thousands_mark: str) -> RawBox:
    cells = row.cells
    if not thousands_mark and "width" not in cells:  # nothing shows how this table groups digits
        for corner in _CORNERS:
            if re.fullmatch(r"[1-9],\d{3}", cells[corner]):
                raise unreadable(f"line {row.line}: {corner} is {cells[corner]}, which may be a decimal or thousands")
    xmin, ymin, xmax, ymax = (
        number(_ungroup(cells[corner], thousands_mark), f"line {row.line}: {corner}") for corner in _CORNERS
    )
    return RawBox(cells["class"], xmin, ymin, xmax, ymax, is_set(cells.get("difficult")))


def write(images: Sequence[Annotated]) -> dict[str, bytes]:
    """One table with the classic columns. An image without objects gets a row with no class and no corners."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for image in images:
        width, height = image.size or (0, 0)
        image_cells = {"filename": _guard(image.name), "width": _number_cell(width), "height": _number_cell(height)}
        for box in image.boxes:
            corners = dict(zip(_CORNERS, map(_number_cell, box.corners), strict=True))
            writer.writerow(image_cells | {"class": _guard(box.label)} | corners)
        if not image.boxes:
            writer.writerow(image_cells)
    return {TABLE_NAME: buffer.getvalue().encode(errors="backslashreplace")}


def _number_cell(value: float) -> str:
    """Whole numbers have no decimals, as the classic scripts expect."""
    return str(int(value)) if value == int(value) else str(value)


FORMAT = Format(
    name="csv",
    description="a CSV with the columns filename, class, xmin, ymin, xmax and ymax",
    tasks=("detection",),
    find=find,
    read=read,
    write=write,
)
