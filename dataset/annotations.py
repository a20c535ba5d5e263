"""What every format's reader gives: labels as the files state them, before any check."""

import cmath
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Literal
from weakref import WeakValueDictionary

import numpy as np

from shardline.core.data.dataset import Finding, TaskName
from shardline.core.data.instances import NO_OBJECTS, Box, Instances
from shardline.core.data.masks import RunLengths
from shardline.core.data.sources import Source
from shardline.core.data.spool import Spool
from shardline.core.text.display import printable, quoted

_NUMBER_SIGNS = str.maketrans(",．−", "..-")  # a decimal comma, a full-width point and a typeset minus

BoxLayout = Literal["xyxy", "xywh", "cxcywh"]  # what a file's four numbers for a box stand for

# One spool has the boxes of all images that are being read. It is held weakly, so it goes with the last of them.
_box_spools: WeakValueDictionary[None, Spool[Instances]] = WeakValueDictionary()


class Unusable(Exception):
    """One image must be skipped. The message gives the cause."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


def around(label: str, xs: Collection[float], ys: Collection[float]) -> Box:
    """The box around some points."""
    return Box(min(ys), min(xs), max(ys), max(xs), label)


def centred(label: str, x: float, y: float, width: float, height: float) -> Box:
    return Box(y - height / 2, x - width / 2, y + height / 2, x + width / 2, label)


def turned(box: Box, degrees: float, pivot: tuple[float, float] | None = None) -> Box:
    """The upright box around one in pixels that is turned clockwise about `pivot`, by default its centre."""
    if degrees % 360 == 0:
        return box
    centre = complex(*pivot) if pivot else complex(box.xmin + box.xmax, box.ymin + box.ymax) / 2
    turn = cmath.rect(1, math.radians(degrees))
    corners = [complex(x, y) for x in (box.xmin, box.xmax) for y in (box.ymin, box.ymax)]
    points = [centre + (corner - centre) * turn for corner in corners]
    upright = around(box.label, [point.real for point in points], [point.imag for point in points])
    return upright._replace(difficult=box.difficult, crowd=box.crowd)


@dataclass(slots=True)
class Annotated:
    """One image with its `instances`. Their classes are names as typed, and their corners are in its `units`."""

    name: str  # of the image
    source: Source
    origin: str  # the file that holds its annotation
    _held: Instances | tuple[Spool[Instances], int] = NO_OBJECTS
    size: tuple[float, float] | None = None  # width and height as annotated; None where the format has none
    units: Literal["pixels", "fractions", "stored fractions"] = "pixels"  # stored: before EXIF rotation
    drawn_upright: bool = False  # its tool shows photos upright, whichever way round it gives their size
    split: str | None = None
    unchecked: bool = False  # a model's pre-labels that no person has saved since
    layout: BoxLayout = "xyxy"  # how its file was taken to state a box
    masks: int = 0  # how many its file gives, even where they are not kept

    def __post_init__(self) -> None:
        if isinstance(self._held, Instances):
            self.instances = self._held

    @property
    def instances(self) -> Instances:
        return self._held if isinstance(self._held, Instances) else self._held[0][self._held[1]]

    @instances.setter
    def instances(self, instances: Instances) -> None:
        """They would be most of a large data set's memory, so boxes go to a spool and all else is shared."""
        if len(instances.corners):
            spool = _box_spools.get(None) or _box_spools.setdefault(None, Spool())
            self._held = spool, spool.add(instances)
        else:
            self._held = Instances.of_classes(*instances.image_classes) if len(instances) else NO_OBJECTS

    @property
    def has_boxes(self) -> bool:
        return not isinstance(self._held, Instances)

    @property
    def boxes(self) -> list[Box]:
        return self.instances.rows()

    @property
    def scored_boxes(self) -> list[tuple[Box, float | None]]:
        """Each box with a model's score, if it is a guess."""
        instances = self.instances
        scores = () if instances.scores is None else instances.scores.astype(float).round(3).tolist()
        return list(zip(instances.rows(), chain(scores, repeat(None)), strict=False))

    @property
    def labels(self) -> list[str]:
        """The class of each box, or of the whole image."""
        return list(self.instances.classes.tolist())

    @property
    def known_size(self) -> tuple[float, float] | None:
        return self.size if self.size and min(self.size) > 0 else None


def annotated_in_pixels(
    name: str, source: Source, instances: Instances, size: tuple[int, int], decimals: int
) -> Annotated:
    """What a format's writer takes, from instances with names and with corners in 0–1. `size` is width and height."""
    if instances.boxes is not None:
        pixels = (instances.boxes * np.tile(size[::-1], 2).astype(float)).ravel().tolist()
        rounded = [round(value, decimals) for value in pixels]  # NumPy's rounding may end in another digit
        instances = replace(instances, boxes=np.reshape(rounded, (-1, 4)))
    if instances.masks is not None:
        with_masks = Instances.of(_with_mask_in_pixels(box, size, decimals) for box in instances.rows())
        instances = replace(with_masks, scores=instances.scores)
    return Annotated(name, source, name, instances, size)


def _with_mask_in_pixels(box: Box, size: tuple[int, int], decimals: int) -> Box:
    """A model's mask becomes polygons, which every tool can edit. The box is theirs, as it will be when read."""
    if box.mask is None:
        return box
    if isinstance(box.mask, RunLengths):
        return box._replace(mask=RunLengths(size[::-1], box.mask.run_lengths(size[::-1])["counts"].decode()))
    outline = box.mask.outline(size[::-1]).scaled(*size, decimals)
    if not outline.polygons:
        return box._replace(mask=None)
    return Box.from_xyxy(box.label, outline.bounds, box.difficult, box.crowd)._replace(mask=outline)


def label_counts(images: Iterable[Annotated]) -> Counter[str]:
    return Counter(label for image in images for label in image.labels)


@dataclass
class Reading:
    """All that a format's reader found."""

    task: TaskName  # never one with masks, since only the checks show whether any are usable
    images: list[Annotated]
    split_origin: str = ""  # set where the reader has given the images their splits
    ids: dict[int, str] = field(default_factory=dict)  # class ids that the data itself fixes
    backgrounds: list[Annotated] = field(default_factory=list)  # negative examples, unless another format labels them


class Findings:
    """Collects findings."""

    def __init__(self) -> None:
        self.all: list[Finding] = []
        self.unusable: list[Finding] = []  # one for each image that counts towards data.max_skipped
        self.explained: set[str] = set()  # images that are left out, but not for want of an annotation
        self._subjects: dict[Finding, str] = {}  # the image that each of `unusable` is about, where that is known

    def _add(self, action: Literal["repaired", "skipped", "warning"], kind: str, file: str, message: str) -> None:
        self.all.append(Finding(kind=kind, file=printable(file), action=action, message=printable(message)))

    def repaired(self, kind: str, file: str, message: str) -> None:
        self._add("repaired", kind, file, message)

    def warn(self, kind: str, file: str, message: str) -> None:
        self._add("warning", kind, file, message)

    def leave_out(self, kind: str, file: str, message: str) -> None:
        self._add("skipped", kind, file, message)

    def skip_unusable(self, file: str, fault: Unusable, image: str | None = None) -> None:
        """Leave a labelled image out because of a fault in `file`, which is the image itself unless one is given."""
        self._add("skipped", fault.kind, file, str(fault))
        self.unusable.append(self.all[-1])
        self.explained.add(image or file)
        self._subjects[self.all[-1]] = image or file

    def adopt(self, other: "Findings", settled: Collection[str]) -> None:
        """Take over another reader's findings, except those about the `settled` images."""

        def is_open(finding: Finding) -> bool:
            return other._subjects.get(finding, finding.file) not in settled

        self.all += filter(is_open, other.all)
        self.unusable += filter(is_open, other.unusable)
        self.explained |= other.explained.difference(settled)


def unreadable(cause: str) -> Unusable:
    return Unusable("unreadable_annotation", cause)


def number(value: object, what: str) -> float:
    """A finite number, written with a decimal point or a decimal comma."""
    text = value.translate(_NUMBER_SIGNS).strip() if isinstance(value, str) else value
    if text is None or text == "":
        raise unreadable(f"{what} is missing")
    try:
        if isinstance(text, str | int | float) and not isinstance(text, bool) and math.isfinite(float(text)):
            return float(text)
    except (ValueError, OverflowError):
        pass
    raise unreadable(f"{what} is {quoted(value)}, which is not a number")


def xs_and_ys(points: Sequence[Sequence[object]], what: str) -> tuple[list[float], list[float]]:
    return [number(x, f"a point of {what}") for x, _ in points], [number(y, f"a point of {what}") for _, y in points]


def stated_size(width: object, height: object) -> tuple[float, float]:
    """Zeros where the size is absent or unreadable: the image itself then gives it."""
    try:
        return number(width, "width"), number(height, "height")
    except Unusable:
        return 0, 0


def is_set(flag: object) -> bool:
    """Whether a flag such as `difficult` is on, however it is written."""
    return bool(re.fullmatch(r"1(\.0+)?|true|yes", str(flag).strip().lower()))
