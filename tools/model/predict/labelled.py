"""Which of the images to pre-label have labels already. The data's readers say so, as they would for a run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Annotated, Findings, label_counts
from shardline.dataset.checks.classes import class_key
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_folders import ROLE
from shardline.dataset.files.split_names import split_named
from shardline.dataset.formats.common.mixing import read_labels
from shardline.dataset.formats.folders import folder_name
from shardline.dataset.formats.yolo.names import Names, class_names, names_sources
from shardline.models.spec import NetworkSpec
from shardline.tools.model.predict.inputs import ImageFile

LEVELS_ABOVE = 2  # from images/train up to labels/train and data.yaml


@dataclass
class Labelled:
    """Images are known by their real path."""

    images: set[str] = field(default_factory=set)
    backgrounds: set[str] = field(default_factory=set)  # those that YOLO takes for negatives, for want of a label file
    yolo_names: Names = field(default_factory=dict)  # the class numbers that hold in the pre-labels' folder


def real_path(path: str) -> str:
    location = storage.absolute(path)
    return location if storage.is_remote(location) else os.path.realpath(location)


def find_labelled(images: list[ImageFile], label_folder: str | None, spec: NetworkSpec) -> Labelled:
    """Labels are looked for around the images, and in the folder that pre-labels go to, if there is one."""
    labelled = Labelled()
    classes = {class_key(folder_name(label)) for label in spec.labels.values()}
    given_folders: dict[str, set[Path]] = {}
    for image in images:
        location = storage.absolute(image.path)
        given = location.removesuffix(image.name).rstrip("/") or "/"
        given_folders.setdefault(given, set()).add(Path(location).parent)
        if not spec.has_boxes and class_key(Path(location).parent.name) in classes:
            labelled.images.add(real_path(location))  # a single class folder is no data set to a reader
    if label_folder and not images:  # they are yet to be written there
        given_folders[label_folder] = set()

    for given, image_folders in given_folders.items():
        for data, settings, exclude in _readings(given, image_folders, label_folder, DataSettings(task=spec.task)):
            with suppress(InputError):  # most folders are no data set. Where one is misread, people's labels still win
                _add_reading(labelled, DataFiles(data, settings, exclude), label_folder, classes)
    return labelled


def _readings(
    given: str, image_folders: set[Path], label_folder: str | None, settings: DataSettings
) -> Iterator[tuple[str, DataSettings, list[str]]]:
    """What might be given as DATA, each with its settings and the folders to stay out of."""
    own, exclude = [given], []
    if not storage.is_remote(given):
        around = [Path(given), *Path(given).parents[:LEVELS_ABOVE]]
        own = list(map(str, around))
        exclude = _unrelated_folders(around, {*image_folders, Path(label_folder or given)})
    for data in own:
        yield data, settings, exclude
    if label_folder and label_folder != given and storage.is_folder(label_folder):
        yield given, settings.model_copy(update={"annotations": label_folder}), exclude


def _unrelated_folders(around: list[Path], wanted: set[Path]) -> list[str]:
    """The folders above may be a whole home, so only those are entered that are named as parts of a data set are."""
    on_the_way = {parent for folder in wanted for parent in (folder, *folder.parents)}
    unrelated = []
    for folder in around:
        _, children, _ = next(os.walk(folder), ("", [], []))
        for name in children:
            if folder / name not in on_the_way and not ROLE.fullmatch(name.lower()) and not split_named(name, True):
                unrelated.append(str(folder / name))
    return unrelated


def _add_reading(labelled: Labelled, files: DataFiles, label_folder: str | None, classes: set[str]) -> None:
    findings = Findings()
    found = read_labels(files, findings)
    images = found.reading.images
    if found.format.labels_are_folders and classes.isdisjoint(map(class_key, label_counts(images))):
        return  # such as monday and tuesday

    def real_paths(names: Iterable[str]) -> set[str]:
        return {real_path(files.source(name).location) for name in names}

    def among_prelabels(path: str) -> bool:
        return label_folder is not None and Path(path).is_relative_to(label_folder)

    def counts(image: Annotated) -> bool:
        """Earlier guesses in another folder are no reason to leave this one without."""
        return not image.unchecked or among_prelabels(files.source(image.origin).location)

    labelled.images |= real_paths([*(image.name for image in images if counts(image)), *findings.explained])
    labelled.backgrounds |= real_paths(finding.file for finding in findings.all if finding.kind == "background")
    holds_the_prelabels = files.settings.annotations or (
        label_folder and Path(label_folder).is_relative_to(files.folder)
    )
    if holds_the_prelabels and "yolo" in found.name.split("+") and not labelled.yolo_names:
        labelled.yolo_names = class_names(files, names_sources(files, found.files, findings), (), findings)
