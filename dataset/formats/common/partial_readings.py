"""Refuse a reading that leaves out most images where something else in the data seems to label them.

Images that nothing labels are simply not done yet, however many they are.
"""

import posixpath
from collections import Counter
from typing import NoReturn

from shardline.core.errors import bad_input
from shardline.core.text.display import printable, quoted
from shardline.dataset.annotations import Findings, Reading
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_folders import are_numbered
from shardline.dataset.files.image_index import stem_of
from shardline.dataset.files.split_names import split_named
from shardline.dataset.formats import folders
from shardline.dataset.formats.common.unread_labels import holds_shapes, seems_to_label
from shardline.dataset.formats.tables import label_table

_SAMPLES = 20


def refuse_partial_reading(
    files: DataFiles, reading: Reading, format: str, left_out: list[str], sidecars: dict[str, str]
) -> None:
    """`left_out` are the photos without labels, and `sidecars` the unread files that are named after them."""
    is_chosen = files.settings.format != "auto" or files.annotation_scope or files.settings.class_column
    if is_chosen or format == "folders" or not 0 < len(reading.images) < len(left_out):
        return

    def refuse(other: str, fix: str) -> NoReturn:
        total = len(reading.images) + len(left_out)
        cause = f"read as {format}, only {len(reading.images):,} of {total:,} images have labels, while {other}"
        confirm = f"If the others are not labelled yet, add --set data.format={format}."
        raise bad_input(files.where(reading.images[0].origin), printable(cause), f"{fix} {confirm}")

    unread = [sidecars[image] for image in left_out if image in sidecars]
    samples = unread[:: 1 + len(unread) // _SAMPLES]
    if len(unread) > len(left_out) / 2 and sum(holds_shapes(files, name) for name in samples) > len(samples) / 2:
        refuse(f"files such as {unread[0]} seem to hold the boxes of the others", "Export those in a known format.")

    counts = Counter(label.casefold() for image in reading.images for label in set(image.labels))
    stems = set(map(stem_of, left_out))
    origins = {image.origin for image in reading.images}
    is_detection = reading.task == "detection"
    tables = label_table.find(files) if is_detection and files.settings.task == "auto" else []
    for name in files.annotations(""):
        if name in origins or files.index.has_namesake(name) or split_named(posixpath.basename(name)) == "test":
            continue
        rows = files.whole_set_text(name, Findings()).strip().count("\n") if name in tables else 0
        if rows > len(reading.images) + len(left_out) / 2:
            refuse(f"{name} gives the others a class", "To learn those classes, set data.task=classification.")
        if seems_to_label(files, name, stems, None if is_detection else set(counts)):
            refuse(f"{name} seems to label the others", "Name that file as data.annotations to see what it lacks.")

    if files.family != "detection" and (classes := _class_folders(files, reading, left_out, counts)):
        other = f"the others lie in folders such as {quoted(classes[0])} and {quoted(classes[1])}"
        refuse(other, "If folders are the classes, set data.format=folders.")


def _class_folders(files: DataFiles, reading: Reading, left_out: list[str], counts: Counter[str]) -> list[str]:
    """The folders that seem to give most of the left-out images a class, if there are two or more."""
    folder_counts = Counter(map(posixpath.dirname, left_out))
    by_place = folders.class_of_folders(files)
    if reading.task == "detection":
        # People sort photos into folders before they draw boxes. One sample of each class, kept apart, is no start.
        is_begun = any(posixpath.dirname(image.name) in folder_counts for image in reading.images)
        if is_begun or len(counts) < 2 or max(counts.values()) > 1:
            return []
    by_name = {folder: part for folder in folder_counts for part in folder.split("/") if part.casefold() in counts}
    if are_numbered({by_place[folder] for folder in folder_counts if folder in by_place}):
        by_place = {}
    for class_of in (by_name, by_place):
        classes = sorted({class_of[folder] for folder in folder_counts if folder in class_of})
        if len(classes) > 1 and sum(folder_counts[folder] for folder in class_of) > len(left_out) / 2:
            return classes
    return []
