"""From CSV text, as programs write it and spreadsheets save it again, to a header and rows of cells."""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from shardline.core.errors import bad_input
from shardline.core.images import IMAGE_SUFFIXES
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.tables.columns import known_columns

TABLE_SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t| "
_LINES_ABOVE_HEADER = 50
_SURE_HEADER = 3  # a title seldom holds this many headings
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*["']""")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Header(NamedTuple):
    line: int  # counted from 0. In a table without a header, the line above the first row
    separator: str
    headings: list[str]  # as typed; empty text for each column of a table without a header
    columns: dict[str, int]  # the position of each known column


def is_image_name(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _first_lines(text: str) -> list[str]:
    return text[:100_000].split("\n")[:_LINES_ABOVE_HEADER]


def find_header(text: str) -> Header | None:
    """The line and separator that show the most known headings."""
    best = None
    best_rank: tuple[int, ...] = ()
    below_an_image = False
    lines = _first_lines(text)
    for line, content in enumerate(lines):
        has_other_separators = any(separator in content for separator in _SEPARATORS.strip(" "))
        readings = {separator: _split(content, separator) for separator in _SEPARATORS}
        if any(len(cells) > 1 and any(map(is_image_name, cells)) for cells in readings.values()):
            below_an_image = True
            continue
        next_row = next(filter(None, lines[line + 1 :]), "")
        for separator, headings in readings.items():
            columns = known_columns(headings)
            next_cells = _split(next_row, separator)
            if "bbox" in columns and cell_at(next_cells, columns["bbox"]) in ("0", "1"):
                del columns["bbox"]  # a class called box, in a one-hot table
            is_sure = len(columns) >= _SURE_HEADER
            if not columns or (below_an_image and not is_sure) or (separator == " " and has_other_separators):
                continue
            fits_next_row = len(headings) > 1 and len(next_cells) == len(headings)
            rank = (len(columns) if is_sure else 0, fits_next_row and separator != " ", fits_next_row, len(columns))
            if rank > best_rank:
                best = Header(line, separator, headings, columns)
                best_rank = rank
    return best


def first_image_row(text: str) -> Header | None:
    """Where the rows begin, judged by the first one that names an image file. It has no headings."""
    for line, content in enumerate(_first_lines(text)):
        for separator in _SEPARATORS:
            cells = _split(content, separator)
            if len(cells) > 1 and any(map(is_image_name, cells)):
                return Header(line - 1, separator, [""] * len(cells), {})
    return None


def first_line_as_header(text: str) -> Header:
    """For a table that has no usual heading, and names its images without their extensions."""
    line = text.partition("\n")[0]
    separator = max(_SEPARATORS.strip(" "), key=line.count)
    headings = _split(line, separator)
    return Header(0, separator, headings, known_columns(headings))


def header_above(text: str, start: Header) -> Header:
    """The line above the first row as a header, whatever its headings are, if it has one for two columns or more."""
    lines = _first_lines(text)
    for line in range(start.line, -1, -1):
        headings = _split(lines[line], start.separator)
        filled = sum(map(bool, headings))
        if filled > 1 and len(headings) == len(start.headings):
            return Header(line, start.separator, headings, known_columns(headings))
        if filled:
            break
    return start


def first_rows(text: str, header: Header) -> list[list[str]]:
    """The rows in the start of a file, to tell its format by. A line that may be cut off is left out."""
    lines = text.split("\n")[header.line + 1 :]
    rows = [_split(line, header.separator) for line in lines[:-1] or lines]
    return [cells for cells in rows if any(cells)]


def rows_below(files: DataFiles, name: str, text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The line number, counted from 1, and the cells of each row below the header."""
    lines = io.StringIO(text)
    for _ in range(header.line + 1):
        lines.readline()
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    first_line = header.line + 2
    line = first_line
    try:
        for cells in reader:
            swallowed_a_row = any("\n" in cell and header.separator in cell for cell in cells)
            if swallowed_a_row and len(cells) != len(header.headings):
                raise csv.Error("a quote is never closed")
            yield line, [cell.strip() for cell in cells]
            line = first_line + reader.line_num
    except csv.Error as error:
        raise bad_input(files.where(name), f"line {line} is not valid CSV ({error})", "Correct that line.") from None


def records_of_table(files: DataFiles, name: str, findings: Findings) -> list[tuple[str, dict[str, Any]]]:
    """Each row by its headings, with its place in the file, for tables that are JSON records laid flat."""
    text = files.whole_set_text(name, findings)
    header = find_header(text)
    if not header:
        raise bad_input(files.where(name), "the table has no header row", "Export it again.")
    records = []
    for line, cells in rows_below(files, name, text, header):
        if any(cells[len(header.headings) :]):
            cause = f"line {line} has {len(cells)} cells, the header {len(header.headings)}"
            raise bad_input(files.where(name), cause, "Put quotes around each list.")
        if cells == header.headings or is_remark(cells):
            continue
        values = [nested_value(cell) for cell in cells]
        if any(isinstance(value, str) and _NESTED.match(value) for value in values):
            raise bad_input(files.where(name), f"line {line} has a list that is cut off or damaged", "Export it again.")
        records.append((f"line {line}", dict(zip(header.headings, values, strict=False))))
    return records


def is_remark(cells: list[str]) -> bool:
    """An empty row, a note or a total."""
    if any(map(is_image_name, cells)):
        return False
    return sum(map(bool, cells)) < 2 or cells[0].lower().startswith(("total", "sum"))


def cell_at(cells: list[str], position: int) -> str:
    return cells[position] if position < len(cells) else ""


def nested_value(cell: str) -> Any:
    """The list or dictionary in a cell, as JSON or as pandas prints it. Any other cell stays text."""
    if not cell.startswith(("[", "{")):
        return cell
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # Python would warn of a cell's text as if it were code
                return parse(cell.replace("\xa0", " "))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def guard(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
