"""What every format's reader gives: labels as the files state them, before any check."""

import cmath
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shardline.core.data.dataset import Finding, TaskName
from shardline.core.data.sources import Source
from shardline.core.text.display import printable, quoted

_NUMBER_SIGNS = str.maketrans(",．−", "..-")  # a decimal comma, a full-width point and a typeset minus

# What a file's four numbers for a box stand for.
BoxLayout = Literal["corners", "corner and size", "centre and size"]


@dataclass(frozen=True)
class TaskRules:
    """What differs between the tasks while data is read and checked."""

    first_class_id: int
    fewest_classes: int
    too_few_classes: str  # the cause to give where the data has fewer
    too_few_classes_fix: str


TASK_RULES: dict[TaskName, TaskRules] = {
    "detection": TaskRules(
        first_class_id=1,  # 0 is the background
        fewest_classes=1,
        too_few_classes="the annotations hold no boxes",
        too_few_classes_fix="Draw a box around each object first.",
    ),
    "classification": TaskRules(
        first_class_id=0,
        fewest_classes=2,
        too_few_classes="all usable images are of one class",
        too_few_classes_fix="A classifier needs two or more.",
    ),
}


class Unusable(Exception):
    """One image must be skipped. The message gives the cause."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


class RawBox(NamedTuple):
    """A box with its label as typed. Its image says in which units the corners are."""

    label: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    difficult: bool = False
    crowd: bool = False

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.xmin, self.ymin, self.xmax, self.ymax

    @property
    def has_area(self) -> bool:
        return self.xmin != self.xmax and self.ymin != self.ymax


def around(label: str, xs: Collection[float], ys: Collection[float]) -> RawBox:
    """The box around some points."""
    return RawBox(label, min(xs), min(ys), max(xs), max(ys))


def turned(box: RawBox, degrees: float, pivot: tuple[float, float] | None = None) -> RawBox:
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
    """One image with its boxes or its class."""

    name: str  # of the image
    source: Source
    origin: str  # the file that holds its annotation
    boxes: Sequence[RawBox] = ()
    label: str | None = None
    size: tuple[float, float] | None = None  # width and height as annotated; None where the format has none
    units: Literal["pixels", "fractions", "stored fractions"] = "pixels"  # stored: before EXIF rotation
    drawn_upright: bool = False  # its tool shows photos upright, whichever way round it gives their size
    split: str | None = None
    unchecked: bool = False  # a model's pre-labels that no person has saved since
    layout: BoxLayout = "corners"  # how its file was taken to state a box


@dataclass
class Reading:
    """All that a format's reader found."""

    task: TaskName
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


def stated_size(width: object, height: object) -> tuple[float, float]:
    """Zeros where the size is absent or unreadable: the image itself then gives it."""
    try:
        return number(width, "width"), number(height, "height")
    except Unusable:
        return 0, 0


def is_set(flag: object) -> bool:
    """Whether a flag such as `difficult` is on, however it is written."""
    return bool(re.fullmatch(r"1(\.0+)?|true|yes", str(flag).strip().lower()))
