"""The mark of unchecked pre-labels, in a file beside those formats that have no room for one.

The file repeats the guesses, so labels that a person has changed count as checked without any further step.
"""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Set
from itertools import chain, repeat

import numpy as np
from pydantic import BaseModel

from shardline.core.data.instances import Box
from shardline.core.data.masks import Outline
from shardline.core.errors import bad_input
from shardline.dataset.annotations import Annotated, Findings, label_counts
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import stem_of

SUFFIX = ".prelabels"
FORMATS_WITH_OWN_MARK = ("voc", "coco")
HOW_TO_CHECK = f"Check them. Then save XML files in LabelImg, or delete the {SUFFIX} file beside other labels."
_ROUNDING_PIXELS = 1.01  # by which a box may move when a tool saves it again


class _Guess(BaseModel):
    """One line of the file."""

    image: str  # without its folders
    size: tuple[float, float]  # width and height
    label: str | list[str] | None  # a list where there are several
    boxes: list[tuple[str, float, float, float, float]]  # a class, and xmin, ymin, xmax, ymax in pixels
    outlines: list[list[tuple[float, float]]] = []  # the points of each box's mask

    def is_unchanged_in(self, image: Annotated, classes: Set[str]) -> bool:
        """A guessed class that is none of the data's `classes` has been renamed, which checks nothing."""

        def is_same_class(guessed: str, stated: str) -> bool:
            return guessed == stated or guessed not in classes

        scale = (1, 1) if image.units == "pixels" else self.size

        boxes = image.boxes

        def has_box(outline: list[tuple[float, float]] | None, label: str, *corners: float) -> bool:
            return any(
                is_same_class(label, box.label)
                and np.abs(np.multiply(box.xyxy, 2 * scale) - corners).max() <= _ROUNDING_PIXELS
                and _same_points(outline or [], _points(box) * scale)
                for box in boxes
            )

        pairs = zip(chain(self.outlines, repeat(None)), self.boxes, strict=False)
        same_boxes = len(self.boxes) == len(boxes) and all(has_box(outline, *box) for outline, box in pairs)
        guessed = {self.label} if isinstance(self.label, str) else set(self.label or ())
        stated = set(image.instances.image_classes)
        return same_boxes and len(guessed) == len(stated) and guessed & classes <= stated


def _points(box: Box) -> np.ndarray:
    polygons = box.mask.polygons if isinstance(box.mask, Outline) else ()
    return np.reshape([value for polygon in polygons for value in polygon[: len(polygon) // 2 * 2]], (-1, 2))


def _same_points(guessed: list[tuple[float, float]], stated: np.ndarray) -> bool:
    """In any order, since a tool may begin elsewhere. Without both outlines there is nothing to compare."""
    if not guessed or not len(stated):
        return True
    near = np.abs(stated[:, None] - guessed).max(axis=2) <= _ROUNDING_PIXELS
    return bool(near.any(axis=0).all() and near.any(axis=1).all())


def _stored_classes(image: Annotated) -> str | list[str] | None:
    classes = image.instances.image_classes
    return list(classes) if len(classes) > 1 else next(iter(classes), None)


def marks_of(images: Iterable[Annotated]) -> bytes:
    """The file's lines for those images that are unchecked. Their boxes are in pixels."""
    lines = []
    for image in images:
        if image.unchecked:
            boxes = [(box.label, *box.xyxy) for box in image.boxes]
            name = posixpath.basename(image.name)
            guess = {"image": name, "size": image.size or (0, 0), "label": _stored_classes(image), "boxes": boxes}
            if image.instances.masks is not None:
                guess["outlines"] = [_points(box).tolist() for box in image.boxes]
            lines.append(json.dumps(guess) + "\n")
    return "".join(lines).encode()


def apply_marks(files: DataFiles, images: list[Annotated], findings: Findings) -> None:
    """Mark the images whose labels lie in or below the folder of such a file, and are still what it says."""
    guesses = defaultdict(list)
    for name in files.ending_in(SUFFIX):
        folder = posixpath.join(posixpath.dirname(name), "")
        for guess in _read(files, name, findings):
            guesses[stem_of(guess.image)].append((folder, guess))
    if not guesses:
        return
    classes = set(label_counts(images))
    for image in images:
        for folder, guess in guesses.get(stem_of(image.name), ()):
            image.unchecked |= image.origin.startswith(folder) and guess.is_unchanged_in(image, classes)


def _read(files: DataFiles, name: str, findings: Findings) -> Iterable[_Guess]:
    for number, line in enumerate(files.whole_set_text(name, findings).splitlines(), 1):
        try:
            if line.strip():
                yield _Guess.model_validate(json.loads(line))
        except ValueError:
            fix = "Restore the line, or delete it if that image's labels have been checked."
            raise bad_input(files.where(name), f"line {number} is damaged", fix) from None
