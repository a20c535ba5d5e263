"""A format whose files may hold boxes, a class for each image, or both."""

from collections.abc import Callable

from shardline.dataset.annotations import Findings, Reading
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import splits_of_files
from shardline.dataset.formats.common.entries import Entry
from shardline.dataset.formats.common.format import Format

ReadEntries = Callable[[DataFiles, str, Findings], list[Entry]]


def format_of_either_task(
    name: str,
    description: str,
    find: Callable[[DataFiles], list[str]],
    read_entries: ReadEntries,
    read: Callable[[DataFiles, list[str], Findings], Reading],
) -> Format:
    """`read_entries` reads one of the files that `find` lists."""

    def find_for_task(files: DataFiles) -> list[str]:
        """With data.task=classification, files that hold only boxes leave the labels to the class folders."""
        names = find(files)
        if files.settings.task != "classification":
            return names
        has_classes = any(entry.classes for name in names for entry in read_entries(files, name, Findings()))
        return names if has_classes else []

    return Format(name, description, ("detection", "classification"), find_for_task, read)


def entries_with_splits(
    files: DataFiles, names: list[str], findings: Findings, read_entries: ReadEntries, own_origin: str = ""
) -> tuple[list[Entry], str]:
    """The entries of files that may be named after splits, and where their splits come from.

    `own_origin` says where a file gives an entry a split of its own, which outranks the file's name.
    """
    splits = splits_of_files(names)
    entries = [entry for name in names for entry in read_entries(files, name, findings)]
    origins = [own_origin] if any(entry.split for entry in entries) else []
    for entry in entries:
        entry.split = entry.split or splits[entry.origin]
    if not any(entry.split in ("eval", "test") for entry in entries):
        return entries, ""  # lists or folders may yet give a split
    return entries, ", ".join(origins or [name for name in names if splits[name]])
