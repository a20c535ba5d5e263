"""The splits that a data set brings along, in lists of images, in folder names or in tables."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from shardline.core.text.display import counted
from shardline.dataset.annotations import Annotated, Findings, Reading
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import without_suffix
from shardline.dataset.files.split_lists import apply_lists, find_lists, listed_images, read_lists
from shardline.dataset.files.split_names import deepest_split, split_named, splits_of_files, splits_of_paths
from shardline.dataset.files.split_tables import read_split_table
from shardline.dataset.formats.common.mixing import FoundLabels
from shardline.dataset.formats.tables import box_table

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json")
_SPLIT_FILE_SUFFIXES = (*_TABLE_SUFFIXES, ".list", ".lst", ".mat", ".pkl", ".npy", ".xlsx")
_SPLIT_WORD = re.compile(r"(?i)split|(?<![a-z])k?folds?(?![a-z])|partition|setid|train.?test")


def find_own_splits(files: DataFiles, labels: FoundLabels, findings: Findings) -> None:
    """Give the images their splits from the first source that holds some out, or say that none was followed."""
    reading = labels.reading
    # The reader of class folders has found no split folders, so there a folder called train is a class.
    by_folder = {} if labels.format.labels_are_folders else _splits_by_folder(reading.images)
    followed = (
        _holds_some_out(image.split for image in reading.images)
        or _split_by_lists(files, reading, findings)
        or _split_by(reading, by_folder, "folder names")
        or _split_by_named_tables(files, reading, findings)
        or _split_by(reading, labels.stated_splits, labels.stated_splits_origin)
        or _split_by_table(files, labels, findings)
    )
    if not followed:
        _note_unfollowed_files(files, labels, findings)
        return
    if labels.added:  # each format may have brought the split of its own images
        for image in reading.images:
            in_folder = deepest_split(image.name.split("/")[:-1], strict=True)
            image.split = image.split or labels.stated_splits.get(image.name) or in_folder
    _note_unfollowed_folders(reading, by_folder, findings)


def _holds_some_out(splits: Iterable[str | None]) -> bool:
    named = set(splits)
    return len(named) > 1 and not named.isdisjoint({"eval", "test"})


def _split_by(reading: Reading, splits: Mapping[str, str | None], origin: str) -> bool:
    """Give the images these splits if they hold some out, and say whether they do."""
    if not _holds_some_out(splits.get(image.name) for image in reading.images):
        return False
    for image in reading.images:
        image.split = splits.get(image.name)
    reading.split_origin = origin
    return True


def _split_by_lists(files: DataFiles, reading: Reading, findings: Findings) -> bool:
    """Whether there are text files that list images, and they hold some out."""
    lists = find_lists(files)
    if not lists:
        return False
    members = read_lists(files, lists, findings)
    if _are_folds(lists, members):
        first_of_split = {split: name for name, split in sorted(lists.items(), reverse=True)}
        lists = {name: split for split, name in first_of_split.items()}
        members = read_lists(files, lists, Findings())
        findings.warn("split_not_followed", "", "the lists give several splits of the same images; the first is used")
    if not apply_lists(reading.images, members, findings):
        return False
    folder = posixpath.dirname(min(lists))
    reading.split_origin = folder if "imagesets" in folder.lower() else ", ".join(sorted(lists))
    return True


def _are_folds(lists: Mapping[str, str], members: Mapping[str, set[str]]) -> bool:
    """As train1.txt, test1.txt, train2.txt and so on are: together they hold most training images out."""
    shapes = {re.sub(r"\d+", "#", name) for name in lists}
    held_out = members.get("eval", set()) | members.get("test", set())
    return len(shapes) < len(lists) and len(members["train"] & held_out) > len(members["train"]) / 4


def _splits_by_folder(images: list[Annotated]) -> dict[str, str | None]:
    """By the folders of the images, or else by those of their annotations."""
    by_folder = splits_of_paths({posixpath.dirname(image.name) for image in images})
    if not any(by_folder.values()):
        by_folder = splits_of_paths({posixpath.dirname(image.origin) for image in images})
    return {
        image.name: by_folder.get(posixpath.dirname(image.name)) or by_folder.get(posixpath.dirname(image.origin))
        for image in images
    }


def _split_by_named_tables(files: DataFiles, reading: Reading, findings: Findings) -> bool:
    """By files such as train_labels.csv, where the labels themselves were read from elsewhere."""
    names = [name for name in files.ending_in(".csv") if not files.index.has_namesake(name)]
    tables = {name: split for name, split in splits_of_files(names).items() if split}
    if not set(tables.values()) - {"train"}:
        return False
    members: dict[str, set[str]] = defaultdict(set)
    for name, split in tables.items():
        members[split] |= listed_images(files, name, box_table.image_names(files, name), Findings())
    if not apply_lists(reading.images, members, findings):
        return False
    reading.split_origin = ", ".join(tables)
    return True


def _other_files(files: DataFiles, labels: FoundLabels, suffixes: tuple[str, ...]) -> list[str]:
    """Those that hold no labels."""
    names = [name for name in files.ending_in(*suffixes) if name not in labels.files]
    return [name for name in names if not files.index.has_namesake(name)]


def _split_by_table(files: DataFiles, labels: FoundLabels, findings: Findings) -> bool:
    """By one file that gives each image's split, such as splits.json."""
    for name in _other_files(files, labels, _TABLE_SUFFIXES):
        if apply_lists(labels.reading.images, read_split_table(files, name), findings):
            labels.reading.split_origin = name
            labels.files.add(name)
            return True
    return False


def _note_unfollowed_files(files: DataFiles, labels: FoundLabels, findings: Findings) -> None:
    for name in _other_files(files, labels, _SPLIT_FILE_SUFFIXES):
        stem = without_suffix(posixpath.basename(name))
        if _SPLIT_WORD.search(stem) or split_named(stem) in ("eval", "test"):
            message = "may give a split, but holds out no labelled image in a known way, so the split is made afresh"
            findings.warn("split_not_followed", name, message)
    images = labels.reading.images
    named = [split_named(re.split(r"[\W\d_]", posixpath.basename(image.name))[0], strict=True) for image in images]
    if all(named) and _holds_some_out(named):
        message = "the images' own names seem to give a split, which is not followed; move them into split folders"
        findings.warn("split_not_followed", "", message)


def _note_unfollowed_folders(reading: Reading, by_folder: Mapping[str, str | None], findings: Findings) -> None:
    if not _holds_some_out(by_folder.values()):
        return
    trained = [image for image in reading.images if image.split == "train"]
    if moved := [image.name for image in trained if by_folder[image.name] in ("eval", "test")]:
        message = f"the folder names hold out {counted(len(moved), 'image')} that {reading.split_origin} puts in train"
        findings.warn("split_not_followed", moved[0], message)
