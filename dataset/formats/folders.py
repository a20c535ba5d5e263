"""Classification: one folder for each class, with or without split folders above or below."""

import posixpath
from collections import defaultdict

from shardline.dataset.annotations import Annotated, Findings, Reading
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named, splits_of_paths


def find(files: DataFiles) -> list[str]:
    classes = _classes(files)
    if len({label for _, label in classes.values()}) < 2:
        return []
    return [name for name in files.images if posixpath.dirname(name) in classes]


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    classes, images = _classes(files), []
    for name in names:
        split, label = classes[posixpath.dirname(name)]
        images.append(Annotated(name, files.source(name), name, label=label, split=split))
    nested = [
        folder
        for folder, (split, label) in classes.items()
        if (last := posixpath.basename(folder)) != label and not (split and split_named(last))
    ]
    if nested:
        message = f"has folders inside its class folders, which are read as part of class '{classes[nested[0]][1]}'"
        findings.warn("nested_folders", nested[0], message + " and the like; if they are the classes, move them up")
    return Reading("classification", images, "folder names")


def _classes(files: DataFiles) -> dict[str, tuple[str | None, str]]:
    """The split and class of each folder that has both images and a class."""
    folders = sorted({posixpath.dirname(name) for name in files.images})
    below: dict[str | None, dict[str, list[str]]] = defaultdict(dict)
    for folder, split in _splits(folders).items():
        parts = folder.split("/") if folder else []
        if split:
            position = next(i for i, part in enumerate(parts) if split_named(part) == split)
            after = parts[position + 1 :]
            # Either train/cat, or cat/train.
            parts = after or parts[:position] if not _has_subfolders(folder, folders, after) else []
        if parts:
            below[split][folder] = parts
    classes: dict[str, tuple[str | None, str]] = {}
    for split, paths in below.items():
        # A picture lying beside the class folders belongs to none of them.
        parents = {tuple(parts[:depth]) for parts in paths.values() for depth in range(len(parts))}
        leaves = [parts for parts in paths.values() if tuple(parts) not in parents]
        wrappers = min(len(posixpath.commonprefix(leaves)), min(map(len, leaves)) - 1)
        classes |= {folder: (split, parts[wrappers]) for folder, parts in paths.items() if len(parts) > wrappers}
    trained = {label for split, label in classes.values() if split == "train"}
    for split in set(below) - {"train"} if trained else ():
        # Such as test/unlabelled: a single folder that is no class.
        labels = {label for other, label in classes.values() if other == split}
        if len(labels) == 1 and labels.pop().casefold() not in {label.casefold() for label in trained}:
            classes = {folder: place for folder, place in classes.items() if place[0] != split}
    return classes


def _has_subfolders(folder: str, folders: list[str], after: list[str]) -> bool:
    return not after and any(other.startswith(folder + "/") for other in folders)


def _splits(folders: list[str]) -> dict[str, str | None]:
    """A class may itself be called `train` or `test`, so a folder of images names a split only beside a real one."""
    above = splits_of_paths({posixpath.dirname(folder) for folder in folders})
    own = {folder: split_named(posixpath.basename(folder), strict=True) for folder in folders}
    if any(above.values()):
        return {folder: above[posixpath.dirname(folder)] or own[folder] for folder in folders}
    parents = {posixpath.dirname(folder) for folder in folders}
    if all(own[folder] for folder in folders if folder not in parents):
        return own
    return dict.fromkeys(folders)
