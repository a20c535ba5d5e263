"""Classification labels in a table: `image,label`, or one column of 0 and 1 for each class."""

import posixpath
import re
from itertools import compress

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, Reading, label_counts, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named, with_siblings
from shardline.dataset.formats import folders
from shardline.dataset.formats.common.entries import ALL_ZEROS, Entry, reading_of
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.tables import split_cells
from shardline.dataset.formats.tables.cells import (
    TABLE_SUFFIXES,
    cell_at,
    first_rows,
    is_remark,
    nested_value,
    rows_below,
    unguard,
)
from shardline.dataset.formats.tables.columns import LABEL_LIST
from shardline.dataset.formats.tables.joined_classes import separate_joined_classes
from shardline.dataset.formats.tables.label_columns import LabelColumns, flag, label_columns, names_an_image

_HUGGING_FACE_TABLE = "metadata.csv"
_FILE_NAME = re.compile(r"(?i)file[_ ]?name")
_PREDICTIONS = re.compile(r"(?i)submission|predict")
_NO_CLASS = ("", "Unlabeled", "#N/A", "N/A", "NaN", "nan", "NULL")  # as Roboflow, spreadsheets and pandas say it
_CATALOGUE = re.compile(r"(?i)class|categor|species|taxonom|label.?(map|name)")


def find(files: DataFiles) -> list[str]:
    names = files.annotations(*TABLE_SUFFIXES)
    if files.settings.format != FORMAT.name:
        names = [name for name in names if not is_hugging_face_table(files, name)]
    found = [name for name in names if is_label_table(files, name)]
    found = [name for name in found if not _is_catalogue(files, name)] or found
    # An empty test.csv is damaged, while one with only file names is a test set published without its labels.
    return [name for name in with_siblings(found, names) if name in found or not files.head(name).strip()]


def _is_catalogue(files: DataFiles, name: str) -> bool:
    """Whether it describes the classes, with one sample image of each."""
    file_name = posixpath.basename(name)
    head = files.head(name)
    if not _CATALOGUE.search(file_name) or split_named(name) or not (table := label_columns(files, head)):
        return False
    labels = [cell_at(row, table.classes[0]) for row in first_rows(head, table.header)]
    return not table.one_hot and len(set(labels)) == len(labels)


def is_hugging_face_table(files: DataFiles, name: str) -> bool:
    return posixpath.basename(name).lower() == _HUGGING_FACE_TABLE and bool(_FILE_NAME.search(files.head(name)))


def is_label_table(files: DataFiles, name: str) -> bool:
    table = label_columns(files, files.head(name))
    if not table:
        return False
    if name == files.annotation_scope:
        return True
    has_scores = "score" in table.header.columns and not files.settings.class_column
    if has_scores or _PREDICTIONS.search(posixpath.basename(name)):
        return False
    # Beside class folders, a table of anything about the images must not pass for their classes.
    return table.certain or files.settings.format == FORMAT.name or not folders.find(files)


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    entries = [entry for name in names for entry in read_entries(files, name, findings)]
    separate_joined_classes(files, entries, findings)
    reading = reading_of(files, entries, findings, names, task="classification")
    complete_from_class_folders(files, reading, findings)
    return reading


def read_entries(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    text = files.whole_set_text(name, findings)
    table = label_columns(files, text[:100_000])
    if not table:
        raise bad_input(files.where(name), "the table has no columns of images and classes", "Head them image,label.")
    header = table.header
    if header.headings[table.classes[0]] == LABEL_LIST and files.names_one_class is None:
        files.names_one_class = False
    if not table.certain and not table.one_hot and (heading := header.headings[table.classes[0]]):
        findings.warn("class_column", name, f"the column {quoted(heading)} is read as each image's class")

    entries = []
    split_names = set()
    for line, cells in rows_below(files, name, text, header):
        reference = unguard(cell_at(cells, table.image))
        is_header_again = reference == header.headings[table.image]
        if not names_an_image(files, reference) and (is_header_again or is_remark(cells)):
            continue
        by_column = {column: cell_at(cells, position) for column, position in header.columns.items()}
        split_names.add(by_column.get("split", ""))
        entry = Entry(reference, name, f"line {line}", split=split_cells.split_of_row(by_column), is_row=True)
        with entry.keeping_faults():
            _fill_classes(files, entry, cells, table)
        entries.append(entry)
    split_cells.warn_of_unknown_splits(split_names, name, findings)
    return entries


def _fill_classes(files: DataFiles, entry: Entry, cells: list[str], table: LabelColumns) -> None:
    headings = table.header.headings
    if any(cells[len(headings) :]):
        raise unreadable(f"it has {len(cells)} cells, but the table has {len(headings)} columns")
    values = [cell_at(cells, position) for position in table.classes]
    if not table.one_hot:
        _fill_from_cell(entry, unguard(values[0]))
        return

    flags = list(map(flag, values))
    if None in flags:
        raise unreadable(f"{quoted(values[flags.index(None)])} stands where a class's column has 0 or 1")
    if any(flags) or not all(values):
        labels = (headings[position] for position in compress(table.classes, flags))
        entry.classes = [label for label in labels if label not in _NO_CLASS]
    elif ALL_ZEROS in files.settings.classes:
        entry.classes = [ALL_ZEROS]
    else:
        entry.no_class = "zeros"


def _fill_from_cell(entry: Entry, cell: str) -> None:
    value = nested_value(cell)
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict | list) for item in value)):
        raise unreadable(f"{quoted(cell)} is not a class")
    if isinstance(value, list):
        entry.classes = [str(item) for item in value if str(item) not in _NO_CLASS]
        entry.no_class = None if value else "empty list"
    elif not cell:
        entry.no_class = "blank"
    elif cell not in _NO_CLASS:
        entry.classes = [re.sub(r"^(\d+)[.,]0+$", r"\1", cell)]  # pandas writes 3.0 for 3 in a column that has gaps
        entry.is_one_text = True


def complete_from_class_folders(files: DataFiles, reading: Reading, findings: Findings) -> None:
    """Where the table only repeats the class folders, those name the classes, and label the images that it lacks."""
    names = folders.find(files) if reading.task == "classification" else []
    if not names:
        return
    in_folders = {image.name: image for image in folders.read(files, names, Findings()).images}
    if not reading.images or any(image.name not in in_folders for image in reading.images):
        return
    pairs = {(image.labels[0], in_folders[image.name].labels[0]) for image in reading.images}
    labels = {label for label, _ in pairs}
    is_one_to_one = len(pairs) == len(labels) == len({folder for _, folder in pairs})
    if is_one_to_one and all(label.isdecimal() or label.casefold() == folder.casefold() for label, folder in pairs):
        for image in reading.images:
            in_folder = in_folders.pop(image.name)
            image.instances = in_folder.instances
            image.split = image.split or in_folder.split
        reading.images += [image for image in in_folders.values() if image.name not in findings.explained]
        return

    origin = reading.images[0].origin
    is_chosen = files.settings.format != "auto" or bool(files.annotation_scope)
    if is_chosen or not labels.issubset(label_counts(in_folders.values())):
        return
    if len(reading.images) < len(in_folders) / 2:  # a list of corrections, perhaps
        cause = f"it lists {len(reading.images):,} of {len(in_folders):,} images, and differs from their class folders"
        raise bad_input(files.where(origin), cause, "Set data.format=folders, or name this file as data.annotations.")
    message = "differs from the class folders, and is used; data.format=folders reads those"
    findings.warn("conflicting_annotations", origin, message)


FORMAT = Format(
    name="labels",
    description="a CSV with the columns image and label",
    tasks=("classification",),
    find=find,
    read=read,
)
