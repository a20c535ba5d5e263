"""Decide which formats a data set is in."""

import re
from collections import Counter
from typing import NamedTuple

from shardline.core.errors import InputError, bad_input
from shardline.core.text.display import counted, printable, quoted
from shardline.dataset.files.data_files import UNSUPPORTED_IMAGES, DataFiles
from shardline.dataset.formats import FORMATS, folders, tfrecords
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.common.unread_labels import refuse_undecided_table, refuse_unread_labels
from shardline.dataset.formats.tables.columns import plain

LABEL_SUFFIXES = (".xml", ".json", ".csv", ".tsv", ".xlsx", ".jsonl")
_WITH_COLUMNS = ("csv", "labels", "huggingface", "labelstudio")


class FoundFormat(NamedTuple):
    format: Format
    names: list[str]  # the files to read


def detect_formats(files: DataFiles) -> list[FoundFormat]:
    """The formats that the settings allow and the data holds, best first. Class folders are the last resort."""
    allowed = _allowed_formats(files)
    file_formats = [format for format in allowed if not format.labels_are_folders]
    folder_formats = [format for format in allowed if format.labels_are_folders]

    found = _find_all(file_formats, files) or _by_suffix(file_formats, files)
    _require_class_column(files, found)
    if found:
        if found[0].format.embeds_images:  # image files beside it are other data, which their folders may label
            found += _find_all(folder_formats, files)
        return found

    found = _find_all(folder_formats, files)
    if not found and folder_formats and files.settings.more and (names := folders.find_one_class(files)):
        found = [FoundFormat(folders.FORMAT, names)]
    if found:
        if files.settings.format == "auto" and files.settings.task == "auto":
            refuse_unread_labels(files, found[0].names)
        return found

    if files.family != "detection":
        refuse_undecided_table(files)
    raise _nothing_found(files, allowed)


def _require_class_column(files: DataFiles, found: list[FoundFormat]) -> None:
    """A mistyped heading must not pass unnoticed. Of several DATA, though, only one may have a table."""
    heading = files.settings.class_column
    if not heading or files.settings.more:
        return
    tables = [name for format, names in found if format.name in _WITH_COLUMNS for name in names]
    cells = (cell for name in tables for cell in re.split(r'[,;\t|"\n]', files.head(name)))
    if not any(plain(heading) in map(plain, [cell, *cell.split()]) for cell in cells):
        refuse_undecided_table(files)
        raise bad_input(
            "data.class_column", f"no table of images has classes in a column {quoted(heading)}", "Correct it."
        )


def _find_all(formats: list[Format], files: DataFiles) -> list[FoundFormat]:
    """A file goes to the first format that finds it."""
    found = []
    taken: set[str] = set()
    for format in formats:
        if names := [name for name in format.find(files) if name not in taken]:
            found.append(FoundFormat(format, names))
            taken.update(names)
    return found


def _by_suffix(formats: list[Format], files: DataFiles) -> list[FoundFormat]:
    """The first format that may be meant by the very file that the user named."""
    chosen = files.annotation_scope
    if chosen not in files.sizes:
        return []
    return [FoundFormat(format, [chosen]) for format in formats if chosen.lower().endswith(format.suffixes)][:1]


def _allowed_formats(files: DataFiles) -> list[Format]:
    settings = files.settings
    allowed = [format for format in FORMATS if settings.format in ("auto", format.name)]
    if settings.train_records or settings.eval_records:
        allowed = [format for format in allowed if format is tfrecords.FORMAT]
    if files.family:
        allowed = [format for format in allowed if files.family in format.tasks]
    elif files.annotation_scope and settings.format == "auto":  # the user pointed at label files
        allowed = [format for format in allowed if not format.labels_are_folders]
    if not allowed:
        cause = f"{settings.format} does not go with data.task={settings.task} or the records named in the settings"
        raise bad_input("data.format", cause, "Leave it at auto.")
    return allowed


def _nothing_found(files: DataFiles, allowed: list[Format]) -> InputError:
    where = files.where(files.annotation_scope) if files.annotation_scope else files.data
    archives = files.ending_in(".zip")
    if archives and not files.images:
        return bad_input(where, "it holds a zip but no images", f"Give {files.where(archives[0])} as DATA.")
    wanted = "; ".join(format.description for format in allowed)
    return bad_input(where, f"no labels were found ({_describe_contents(files)})", f"Shardline looked for: {wanted}.")


def _describe_contents(files: DataFiles) -> str:
    suffixes = Counter(name.rpartition(".")[2].lower() for name in files.annotations(*LABEL_SUFFIXES, ".txt"))
    counts = [counted(len(files.images), "image")]
    counts += [counted(count, f".{suffix} file") for suffix, count in suffixes.items()]
    contents = ", ".join(counts)
    if unread := files.annotations(*LABEL_SUFFIXES):
        state = "in no known layout" if files.sizes[unread[0]] else "empty"
        contents += f"; {printable(unread[0])} is {state}"
    if files.masks:
        contents += f"; images such as {printable(min(files.masks))} are segmentation masks, which are not read"
    if unsupported := files.ending_in(*UNSUPPORTED_IMAGES):
        contents += f"; images such as {printable(unsupported[0])} must be converted to JPEG first"
    return contents
