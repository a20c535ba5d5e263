"""Which columns of a table name an image and its class, from its header and its first rows."""

import re
from typing import NamedTuple

from shardline.dataset.annotations import Unusable, number
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named
from shardline.dataset.formats.tables import cells
from shardline.dataset.formats.tables.cells import Header, cell_at, is_image_name
from shardline.dataset.formats.tables.columns import holds_boxes, is_heading_of, plain, position_of
from shardline.dataset.formats.tables.vertex_rows import is_vertex_table

_FLAG_WORDS = {"": False, "false": False, "true": True}
_BOOKKEEPING = {"id", "index", "unnamed0", "fold", "kfold"}
_NOT_CLASSES = {"text", "caption", "prompt", "description", "group", "size", *_BOOKKEEPING}
_LABEL_STUDIO_HEADINGS = {"annotator", "annotationid"}
_MOST = 0.9


class LabelColumns(NamedTuple):
    header: Header
    image: int
    classes: list[int]  # one column of names, or a column of 0 and 1 for each class
    certain: bool  # false where the table could as well hold some other fact about each image

    @property
    def one_hot(self) -> bool:
        return len(self.classes) > 1


class _ImageTable(NamedTuple):
    header: Header
    image: int
    values: dict[int, list[str]]  # of each other column, in the first rows


def names_an_image(files: DataFiles, cell: str) -> bool:
    return is_image_name(cell) or (bool(cell) and files.index.has(cell))


def is_label_studio_table(head: str) -> bool:
    header = cells.find_header(head)
    return bool(header and _LABEL_STUDIO_HEADINGS.issubset(map(plain, header.headings)))


def label_columns(files: DataFiles, head: str) -> LabelColumns | None:
    """None for a table of anything else."""
    table = _image_table(files, head)
    if not table:
        return None
    header, image, values = table
    if (chosen := position_of(files.settings.class_column, header.headings)) in values:
        return LabelColumns(header, image, [chosen], certain=True) if any(values[chosen]) else None
    if files.settings.class_column and not files.settings.more:  # other DATA may have other headings
        return None

    named = [position for position in values if is_heading_of("class", header.headings[position])]
    column = _best_class_column(header, named, values)
    flags = [position for position in values if _holds_flags(header, position, values[position])]
    flag_rows = zip(*(values[position] for position in flags), strict=True)
    classes_per_row = [sum(flag(cell) is True for cell in row) for row in flag_rows]
    is_one_hot = len(flags) > 1 and max(classes_per_row) == 1
    # A column of 0 and 1 called target is the class, unless it is one of several that make a one-hot row.
    is_asked = files.names_one_class is False and len(flags) > 1
    if column is not None and not (column in flags and (is_asked or (is_one_hot and min(classes_per_row) == 1))):
        return LabelColumns(header, image, [column], certain=plain(header.headings[column]) != "name")

    others = [position for position in _possible_columns(table) if position not in named]
    if len(flags) > 1 and any(classes_per_row):
        # Beside a column of names, flags that do not give each image one class are facts such as `smoker`.
        has_names = any(_repeat(values[position]) for position in others if position not in flags)
        if has_names and not is_asked and not (is_one_hot and sum(classes_per_row) >= _MOST * len(classes_per_row)):
            return None
        return LabelColumns(header, image, flags, certain=is_one_hot or is_asked)
    tags = [position for position in others if plain(header.headings[position]) == "tags"]
    others = tags or others
    if len(others) == 1 and (tags or files.settings.format == "labels" or _repeat(_listed_in(values[others[0]]))):
        return LabelColumns(header, image, others, certain=bool(tags) and files.names_one_class is False)
    return None


def possible_class_headings(files: DataFiles, head: str) -> list[str]:
    """Of a table with a row for each image: the columns that the user may choose from."""
    table = _image_table(files, head)
    if not table or not any(table.header.headings):
        return []
    return [table.header.headings[position] for position in _possible_columns(table)]


def _image_table(files: DataFiles, head: str) -> _ImageTable | None:
    header = _header(head)
    if holds_boxes(header.columns) or is_vertex_table(head) or is_label_studio_table(head):
        return None
    rows = cells.first_rows(head, header)
    image = _image_column(files, header, rows)
    if image is None:
        return None
    rows = [row for row in rows if names_an_image(files, cell_at(row, image))]
    values = {position: [cell_at(row, position) for row in rows] for position in range(len(header.headings))}
    del values[image]
    return _ImageTable(header, image, values)


def _possible_columns(table: _ImageTable) -> list[int]:
    columns = [position for position in table.values if _may_hold_classes(table.header, position)]
    return [position for position in columns if not _are_splits_or_empty(table.values[position])]


def flag(cell: str) -> bool | None:
    """None for a cell that is neither 0 nor 1."""
    try:
        return {0.0: False, 1.0: True}.get(number(cell, "a flag"))
    except Unusable:
        return _FLAG_WORDS.get(cell.lower())


def _holds_flags(header: Header, position: int, values: list[str]) -> bool:
    """A few other values are faults in their rows. Losing the column would lose its class."""
    heading = header.headings[position]
    if not heading or is_heading_of("is_eval", heading) or plain(heading) in _BOOKKEEPING:
        return False
    filled = [value for value in values if value]
    return sum(flag(value) is not None for value in filled) >= 0.75 * len(filled)


def _header(head: str) -> Header:
    header = cells.find_header(head)
    if header and len(header.headings) > 1:
        return header
    start = cells.first_image_row(head)
    return cells.header_above(head, start) if start else cells.first_line_as_header(head)


def _image_column(files: DataFiles, header: Header, rows: list[list[str]]) -> int | None:
    """The column of which most values name images. Bare numbers do so only under a heading that says so."""

    def is_most(position: int, with_suffix: bool) -> bool:
        values = [cell_at(row, position) for row in rows]
        count = sum(is_image_name(value) if with_suffix else names_an_image(files, value) for value in values)
        return count > 0 and count >= len(values) / 2

    headed = [header.columns["filename"]] if "filename" in header.columns else []
    for position in [*headed, *range(len(header.headings))]:
        if is_most(position, with_suffix=True):
            return position
    unheaded = [
        position
        for position, heading in enumerate(header.headings)
        if not is_heading_of("class", heading)
        and not files.index.has(heading)  # the first row of a table without a header
        and (plain(heading).endswith("id") or not all(cell_at(row, position).isdecimal() for row in rows))
        and not _repeat([cell_at(row, position) for row in rows])
    ]
    return next((position for position in [*headed, *unheaded] if is_most(position, with_suffix=False)), None)


def _may_hold_classes(header: Header, position: int) -> bool:
    heading = header.headings[position]
    if any(header.headings) and not heading:  # pandas' index
        return False
    is_known = any(is_heading_of(column, heading) for column in ("filename", "width", "height", "split", "is_eval"))
    return not is_known and plain(heading) not in _NOT_CLASSES and header.columns.get("other_split") != position


def _best_class_column(header: Header, named: list[int], values: dict[int, list[str]]) -> int | None:
    """Names go before numbers, as in `label,label_name`. None if all are empty, or each image has its own `name`."""
    candidates = [position for position in named if any(values[position])]
    candidates = [
        position for position in candidates if plain(header.headings[position]) != "name" or _repeat(values[position])
    ]

    def rank(position: int) -> tuple[bool, bool]:
        all_numbers = all(value.isdecimal() for value in values[position] if value)
        return all_numbers, position != header.columns.get("class")

    return min(candidates, key=rank, default=None)


def _are_splits_or_empty(values: list[str]) -> bool:
    return all(split_named(value, strict=True) for value in values if value)


def _listed_in(values: list[str]) -> list[str]:
    """Lists of classes may all differ."""
    return [part.strip(" []'\"") for value in values for part in re.split("[,;|]", value)]


def _repeat(values: list[str]) -> bool:
    """Classes recur, which captions and measurements hardly do."""
    filled = [value for value in values if value]
    return len(set(filled)) <= 0.75 * len(filled)
