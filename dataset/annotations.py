"""What every format's reader gives: labels as the files state them, before any check."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shardline.core.data.dataset import Finding, TaskName
from shardline.core.data.sources import Source
from shardline.core.text.strings import printable, quoted

_NUMBER_SIGNS = str.maketrans(",．−", "..-")


class Untrusted(Exception):
    """One image must be skipped. The message gives the cause."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


class RawBox(NamedTuple):
    label: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    difficult: bool = False
    crowd: bool = False


@dataclass(slots=True)
class Annotated:
    name: str  # of the image
    source: Source
    origin: str  # the file that holds its annotation
    boxes: list[RawBox] = field(default_factory=list)
    label: str | None = None
    size: tuple[float, float] | None = None  # width and height as annotated; None where the format has none
    units: Literal["pixels", "fractions", "stored fractions"] = "pixels"  # stored: before EXIF rotation
    split: str | None = None
    unchecked: bool = False  # a model's pre-labels that no person has saved since


@dataclass
class Reading:
    task: TaskName
    images: list[Annotated]
    split_origin: str = ""  # set where the reader has given the images their splits
    ids: dict[int, str] = field(default_factory=dict)  # class ids that the data itself fixes


class Findings:
    def __init__(self) -> None:
        self.all: list[Finding] = []
        self.untrusted: list[Finding] = []  # one for each image that counts towards data.max_skipped
        self.explained: set[str] = set()  # images that are left out, but not for want of an annotation

    def _add(self, action: Literal["repaired", "skipped", "warning"], kind: str, file: str, message: str) -> None:
        self.all.append(Finding(kind=kind, file=printable(file), action=action, message=printable(message)))

    def repaired(self, kind: str, file: str, message: str) -> None:
        self._add("repaired", kind, file, message)

    def warn(self, kind: str, file: str, message: str) -> None:
        self._add("warning", kind, file, message)

    def leave_out(self, kind: str, file: str, message: str) -> None:
        self._add("skipped", kind, file, message)

    def distrust(self, file: str, fault: Untrusted, image: str | None = None) -> None:
        self._add("skipped", fault.kind, file, str(fault))
        self.untrusted.append(self.all[-1])
        self.explained.add(image or file)


def unreadable(cause: str) -> Untrusted:
    return Untrusted("unreadable_annotation", cause)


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
    """Zeros where the size is absent or unreadable: the picture itself then gives it."""
    try:
        return number(width, "width"), number(height, "height")
    except Untrusted:
        return 0, 0


def is_set(flag: object) -> bool:
    return bool(re.fullmatch(r"1(\.0+)?|true|yes", str(flag).strip().lower()))
