"""The splits that a data set brings along, in lists of images or in folder names."""

import posixpath
from collections import defaultdict

from shardline.dataset.annotations import Findings, Reading
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_lists import apply_lists, find_lists, listed_images, read_lists
from shardline.dataset.files.split_names import splits_of_files, splits_of_paths
from shardline.dataset.formats import csv_table
from shardline.dataset.formats.common.format import Format


def find_own_splits(files: DataFiles, format: Format, reading: Reading, findings: Findings) -> None:
    """Give the images their splits, unless the reader has: lists first, then folders, then CSV files."""
    if reading.split_origin and any(image.split for image in reading.images):
        return
    if _split_by_lists(files, reading, findings):
        return
    if format.labels_are_folders:  # its reader found no split folders, so a folder called train is a class
        return
    _split_by_folders(reading)
    if not any(image.split in ("eval", "test") for image in reading.images):
        _split_by_tables(files, reading, findings)


def _split_by_lists(files: DataFiles, reading: Reading, findings: Findings) -> bool:
    """Whether there are text files that list images, and they hold some out."""
    lists = find_lists(files)
    if not lists:
        return False
    members = read_lists(files, lists, findings)
    if not apply_lists(reading.images, members, findings):
        return False
    folder = posixpath.dirname(min(lists))
    reading.split_origin = folder if "imagesets" in folder.lower() else ", ".join(sorted(lists))
    return True


def _split_by_folders(reading: Reading) -> None:
    """By the folders of the images, or else by those of their annotations."""
    by_folder = splits_of_paths({posixpath.dirname(image.name) for image in reading.images})
    if not any(by_folder.values()):
        by_folder = splits_of_paths({posixpath.dirname(image.origin) for image in reading.images})
    for image in reading.images:
        image.split = by_folder.get(posixpath.dirname(image.name)) or by_folder.get(posixpath.dirname(image.origin))
    reading.split_origin = "folder names"


def _split_by_tables(files: DataFiles, reading: Reading, findings: Findings) -> None:
    """By files such as train_labels.csv, where the labels themselves were read from another format."""
    tables = {name: split for name, split in splits_of_files(files.ending_in(".csv")).items() if split}
    members: dict[str, set[str]] = defaultdict(set)
    for name, split in tables.items():
        members[split] |= listed_images(files, name, csv_table.image_names(files, name), Findings())
    if apply_lists(reading.images, members, findings):
        reading.split_origin = ", ".join(tables)
