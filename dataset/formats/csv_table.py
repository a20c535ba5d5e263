"""The classic CSV: one row for each box, as xml_to_csv.py writes it and as spreadsheets save it again."""

import csv
import io
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardline.core.errors import bad_input
from shardline.core.text.strings import quoted
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    RawBox,
    Reading,
    Untrusted,
    is_set,
    number,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named, splits_of_files, with_siblings
from shardline.vision.images import IMAGE_SUFFIXES

COLUMNS = ("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax")
_CORNERS = COLUMNS[4:]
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
_LINES_ABOVE_HEADER = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_FIX = f"Its header should be {','.join(COLUMNS)}."


class _Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, int]


class _Row(NamedTuple):
    line: int
    cells: dict[str, str]
    fault: str


def write_table(rows: Iterable[Iterable[object]]) -> bytes:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. Reading takes it off again."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(COLUMNS)
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return buffer.getvalue().encode(errors="backslashreplace")


def find(files: DataFiles) -> list[str]:
    names = files.annotations(".csv", ".tsv")
    if names == [files.annotation_scope]:
        return names
    headers = {name: _header(files.head(name)) for name in names}
    found = [name for name, header in headers.items() if header and header.columns.keys() & set(_CORNERS)]
    return with_siblings(found, names)


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    images, splits = [], splits_of_files(names)
    for name in names:
        by_reference = defaultdict(list)
        for row in _rows(files, name, files.whole_set_text(name, findings)):
            by_reference[row.cells["filename"]].append(row)
        if nameless := by_reference.get(""):
            raise bad_input(files.where(name), f"line {nameless[0].line} has no file name", "Fill in every row.")
        grouping = _thousands_mark(row for rows in by_reference.values() for row in rows)
        by_image: dict[str, list[_Row]] = defaultdict(list)
        for reference, rows in by_reference.items():
            try:
                if not (image := files.index.find(reference, name)):
                    raise Untrusted("missing_image", f"line {rows[0].line}: there is no image {quoted(reference)}")
                by_image[image] += rows
            except Untrusted as fault:
                findings.distrust(name, fault)
        by_reference.clear()
        while by_image:
            image, rows = by_image.popitem()
            try:
                annotated = Annotated(image, files.source(image), name, split=splits[name])
                images.append(_fill(annotated, rows, grouping))
            except Untrusted as fault:
                findings.distrust(image, Untrusted(fault.kind, f"{name}, {fault}"))
    by_name = [name for name in names if splits[name]]
    return Reading("detection", images, ", ".join(by_name) or "the split column")


def image_names(files: DataFiles, name: str) -> list[str]:
    """The images that a table mentions, for where it only gives the split."""
    text = files.whole_set_text(name, Findings())
    if not (header := _header(text)) or "filename" not in header.columns:
        return []
    position = header.columns["filename"]
    return [_unguard(cells[position]) for _, cells in _records(files, name, text, header) if len(cells) > position]


def _plain(heading: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.lower())


def _header(text: str) -> _Header | None:
    """The line and separator that show the most known headings."""
    best = None
    for line, content in enumerate(text[:100_000].split("\n")[:_LINES_ABOVE_HEADER]):
        for separator in ",;\t| ":
            try:
                cells = [
                    _plain(cell) for cell in next(csv.reader([content], delimiter=separator, skipinitialspace=True))
                ]
            except csv.Error:
                continue
            columns = {
                column: cells.index(heading)
                for column, headings in _HEADINGS.items()
                for heading in reversed(headings)
                if heading in cells
            }
            if len(columns) > (len(best.columns) if best else 0):
                best = _Header(line, separator, cells, columns)
    return best


def _records(files: DataFiles, name: str, text: str, header: _Header) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text)
    for _ in range(header.line + 1):
        lines.readline()
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    line = header.line + 2
    try:
        for cells in reader:
            if any(cell.count("\n") and header.separator in cell for cell in cells) and len(cells) != len(header.cells):
                raise csv.Error("a quote is never closed")
            yield line, [cell.strip() for cell in cells]
            line = header.line + 2 + reader.line_num
    except csv.Error as error:
        raise bad_input(files.where(name), f"line {line} is not valid CSV ({error})", "Correct that line.") from None


def _rows(files: DataFiles, name: str, text: str) -> Iterator[_Row]:
    if not (header := _header(text)):
        cause = "this is a workbook, not CSV text" if text.startswith("PK") else "the table has no header row"
        raise bad_input(files.where(name), cause, _FIX)
    if missing := [column for column in _REQUIRED if column not in header.columns]:
        raise bad_input(files.where(name), f"the table has no column {', '.join(missing)}", _FIX)
    for column, position in header.columns.items():
        if header.cells.count(header.cells[position]) > 1:
            raise bad_input(files.where(name), f"the table has two {column} columns", "Delete one of them.")
    needed = max(header.columns[column] for column in _REQUIRED) + 1
    for line, cells in _records(files, name, text, header):
        values = {column: cells[at] if at < len(cells) else "" for column, at in header.columns.items()}
        if _plain(values["xmin"]) in _HEADINGS["xmin"]:  # the header again, in tables that were joined
            continue
        values["filename"], values["class"] = _unguard(values["filename"]), sys.intern(_unguard(values["class"]))
        if _is_remark(values) and not files.index.has(values["filename"]):
            continue
        misaligned = any(cells[len(header.cells) :]) or (len(cells) < needed and values["class"])
        yield _Row(line, values, f"it has {len(cells)} cells, the header {len(header.cells)}" if misaligned else "")


def _is_remark(values: dict[str, str]) -> bool:
    """An empty row, a note, units or totals: no picture's name, and no class together with a number."""
    has_box = values["class"] and any(character.isdigit() for corner in _CORNERS for character in values[corner])
    return not has_box and not values["filename"].lower().endswith(IMAGE_SUFFIXES)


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
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}[\s'’{mark}]\d{{3}}([.,]\d+)?", cell):
        return re.sub(rf"[\s'’{mark}]", "", cell, count=1)
    return cell


def _fill(image: Annotated, rows: list[_Row], mark: str) -> Annotated:
    sizes = set()
    for line, cells, fault in rows:
        if fault:
            raise unreadable(f"line {line}: {fault}")
        sizes.add(stated_size(*(_ungroup(cells.get(side, ""), mark) for side in ("width", "height"))))
        image.split = split_named(cells.get("split", "")) or image.split
        if not cells["class"]:
            if any(cells[corner].strip("0.,") for corner in _CORNERS):
                raise unreadable(f"line {line}: the class is missing")
            continue  # an image without objects
        for corner in _CORNERS:
            if not mark and re.fullmatch(r"[1-9],\d{3}", cells[corner]) and "width" not in cells:
                raise unreadable(f"line {line}: {corner} is {cells[corner]}, which may be a decimal or thousands")
        xmin, ymin, xmax, ymax = (number(_ungroup(cells[c], mark), f"line {line}: {c}") for c in _CORNERS)
        image.boxes.append(RawBox(cells["class"], xmin, ymin, xmax, ymax, is_set(cells.get("difficult"))))
    if len(sizes - {(0, 0)}) > 1:
        raise Untrusted("wrong_size", f"line {rows[0].line} and later rows give this image different sizes")
    image.size = max(sizes) if "width" in rows[0].cells else None
    return image
