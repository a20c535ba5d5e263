"""Write a model's answers as labels for a person to correct. No existing file is ever replaced."""

import hashlib
import posixpath
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Self

from shardline.core import storage
from shardline.core.data.dataset import TaskName
from shardline.core.data.sources import Source
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Annotated, annotated_in_pixels
from shardline.dataset.formats import coco, folders, voc, yolo
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.common.prelabel_marks import FORMATS_WITH_OWN_MARK, SUFFIX, marks_of
from shardline.dataset.formats.folders import folder_name
from shardline.dataset.formats.tables import box_table, label_table
from shardline.dataset.formats.tables.writing import write_classes, write_label_lists
from shardline.dataset.formats.yolo.names import is_yaml
from shardline.inference.result import Result
from shardline.models.spec import NetworkSpec
from shardline.tools.model.predict.inputs import ImageFile
from shardline.tools.model.predict.labelled import find_labelled, real_path

# The first is the default.
FORMATS: dict[TaskName, tuple[Format, ...]] = {
    "detection": (voc.FORMAT, coco.FORMAT, yolo.FORMAT, box_table.FORMAT),
    "segmentation": (coco.FORMAT, yolo.FORMAT),
    "classification": (folders.FORMAT, replace(label_table.FORMAT, name="csv", write=write_classes)),
    "multilabel": (replace(label_table.FORMAT, name="csv", write=write_label_lists),),
}
HISTORY = ".prelabelled"  # the MD5 of each image that has ever been pre-labelled into the folder


class Prelabels:
    """Each image's own file is written at once. Files that are for all images follow when the context ends."""

    def __init__(self, folder: str, format_name: str | None, spec: NetworkSpec, images: list[ImageFile]) -> None:
        self.folder = folder
        self.history = Path(folder, HISTORY)
        self.already_labelled = 0
        self.backgrounds = 0  # among those
        self.withdrawn = 0  # they have been pre-labelled before, and someone has moved or removed the labels
        self.namesakes: list[Result] = []  # like a.png after a.jpg, they would need a file that is taken
        self._format = _choose_format(format_name, spec.task)
        has_own_mark = self._format.name in FORMATS_WITH_OWN_MARK
        self.marks = None if has_own_mark else Path(folder, f"unchecked-{secrets.token_hex(4)}{SUFFIX}")
        self._labelled = find_labelled(images, folder, spec)
        self.earlier = set(self.history.read_text(errors="replace").split()) if self.history.is_file() else set()
        self._names = _distinct_names(images, folder)
        self._own_files: set[str] = set()
        self._annotated: list[Annotated] = []
        self._md5s: list[str] = []
        self._classes = list(spec.labels.values())
        self._shared_files = self._write([])
        if self._format is yolo.FORMAT:
            self._follow_class_numbers()

    def _follow_class_numbers(self) -> None:
        """YOLO's label files hold only numbers, which have to mean what those of the labels around them do."""
        if names := self._labelled.yolo_names:
            if missing := [label for label in self._classes if label not in names.values()]:
                cause = f"the YOLO labels there have no number for the model's class {quoted(missing[0])}"
                raise bad_input(self.folder, cause, "Add it to their list of classes, or choose another folder.")
            self._classes = [names.get(number, str(number)) for number in range(max(names) + 1)]
            return
        for name, content in self._shared_files.items():
            path = storage.join(self.folder, name)
            if storage.is_file(path) and storage.read_bytes(path) != content:
                raise bad_input(path, "the pre-labels would replace this file", "Give them another folder.")

    def __enter__(self) -> Self:
        return self

    def add(self, result: Result) -> None:
        """For one of the `images`, unless it has labels."""
        assert result.file
        location = storage.absolute(result.file)
        name = self._names.pop(location, None)  # an image may have been given twice
        if name is None:
            return
        if real_path(location) in self._labelled.images:
            self.already_labelled += 1
            self.backgrounds += real_path(location) in self._labelled.backgrounds
        elif result.labels:  # an empty annotation would train as a negative, though nobody may ever look at it
            self.add_as(name, location, result)

    def add_as(self, name: str, location: str, result: Result) -> str | None:
        """Returns where labelling tools will look for the image, unless it is left out."""
        names = dict(zip(result.instances.classes.tolist(), result.labels, strict=True))
        if self._format.labels_are_folders:  # there is no room for other folders
            name = name.replace("/", "-")
            names = {class_id: folder_name(label) for class_id, label in names.items()}
        guesses = result.instances.one_for_each_object().relabelled(names)
        annotated = annotated_in_pixels(name, Source(location), guesses, (result.width, result.height), decimals=2)
        annotated.unchecked = True  # this keeps it out of the eval split until a person has saved its labels again
        files = {path: content for path, content in self._write([annotated]).items() if path not in self._shared_files}
        md5 = hashlib.md5(storage.read_bytes(location), usedforsecurity=False).hexdigest()
        if self._own_files.intersection(files):
            self.namesakes.append(result)
        elif any(Path(self.folder, path).exists() for path in files):
            self.already_labelled += 1
        elif md5 in self.earlier:
            self.withdrawn += 1
        else:
            if self.marks:  # first, so that no interruption leaves a guess without its mark
                _append(self.marks, marks_of([annotated]))
            for path, content in files.items():
                storage.create(storage.join(self.folder, path), content)
            self._own_files.update(files)
            self._annotated.append(annotated)
            self._md5s.append(md5)
            return storage.join(self.folder, next(iter(files)) if self._format.labels_are_folders else name)
        return None

    def __exit__(self, *_: object) -> None:
        if not self._annotated:
            return
        files = self._write(self._annotated) if self._shared_files else {}
        for name in self._shared_files:
            if self._format is not yolo.FORMAT:
                create_numbered(self.folder, name, files[name])
            elif not (self._labelled.yolo_names and is_yaml(name)):  # a first data.yaml would make images negatives
                storage.create(storage.join(self.folder, name), files[name])
        _append(self.history, "".join(f"{md5}\n" for md5 in self._md5s).encode())

    def notes(self) -> Iterator[str]:
        written = counted(len(self._annotated), "image")
        yield f"Pre-labelled {written} in {self.folder}; {self.already_labelled} had labels already"
        if self.backgrounds:
            yield (
                f"Of those, {self.backgrounds} have no label file, which beside a data.yaml marks a negative example. "
                "To pre-label them, move them to a folder of their own."
            )
        if self.withdrawn:
            withdrawn = f"Left out {counted(self.withdrawn, 'image')} whose pre-labels were moved or removed"
            yield f"{withdrawn}. To guess them again, delete {self.history}"
        if self.marks and self._annotated:
            yield f"Labels that you change count as checked. Once all are, delete {self.marks}"
        for result in self.namesakes:
            yield f"Warning: {result.file}: another image has its label file's name. Rename one of them."

    def _write(self, images: list[Annotated]) -> dict[str, bytes]:
        assert self._format.write
        return self._format.write(images, self._classes)


def _append(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as opened:
        opened.write(content)


def create_numbered(folder: str, name: str, content: bytes) -> None:
    """After labels.csv comes labels-2.csv."""
    stem, dot, suffixes = name.partition(".")
    for number in count(1):
        numbered = name if number == 1 else f"{stem}-{number}{dot}{suffixes}"
        if storage.create(storage.join(folder, numbered), content):
            return


def _choose_format(name: str | None, task: TaskName) -> Format:
    formats = {each.name: each for each in FORMATS[task]}
    if name and name not in formats:
        fix = f"Use --to {' or '.join(formats)}."
        raise bad_input(quoted(name), f"Shardline writes no labels for {task} in this format", fix)
    return formats[name] if name else FORMATS[task][0]


def _distinct_names(images: list[ImageFile], folder: str) -> dict[str, str]:
    """Each image's name by its location. Where two given folders share a name, all of their names get their folder."""
    names = {storage.absolute(image.path): image.name for image in reversed(images)}
    parents = {location: location.removesuffix(name) for location, name in names.items()}
    parents_by_stem = defaultdict(set)
    for location, name in names.items():
        parents_by_stem[posixpath.splitext(name)[0].casefold()].add(parents[location])
    clashing = {parent for group in parents_by_stem.values() if len(group) > 1 for parent in group}
    if not clashing:
        return names
    common = posixpath.commonpath(map(_as_path, clashing))
    for location, parent in parents.items():
        if parent in clashing:
            top = folder if location.startswith(f"{folder}/") else common  # so that its labels land beside it
            names[location] = posixpath.relpath(_as_path(location), top)
    return names


def _as_path(location: str) -> str:
    """A bucket counts as a folder, so that it has something in common with any other location."""
    return posixpath.join("/", location.replace("://", "/"))
