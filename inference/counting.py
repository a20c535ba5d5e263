"""Count the objects that a tracker has followed, and their crossings of a line."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from shardline.core.errors import bad_input

SEEN = "seen"  # an event that each object has once. The others are directions
CLEARANCE = 0.15  # of a box's size. A centre has crossed once it is this far past, so that jitter does not count

Point = tuple[float, float]


class Line(NamedTuple):
    """From one point to another, in pixels."""

    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def parse(cls, typed: str | Sequence[float]) -> Self:
        fix = "Give its two ends in pixels, as X1,Y1,X2,Y2: for example 640,0,640,720."
        try:
            line = cls(*map(float, typed.split(",") if isinstance(typed, str) else typed))
        except (TypeError, ValueError):
            raise bad_input("--line", "it is not four numbers", fix) from None
        if not 2 <= math.dist(line[:2], line[2:]) < math.inf:
            raise bad_input("--line", "it has no length in pixels", fix)
        return line

    @property
    def _is_upright(self) -> bool:
        return abs(self.y2 - self.y1) >= abs(self.x2 - self.x1)

    @property
    def directions(self) -> tuple[str, str]:
        """The ways in which an object can cross it, as one sees them in the picture."""
        return ("left", "right") if self._is_upright else ("up", "down")

    def offset(self, x: float, y: float) -> float:
        """How far a point lies to the right of the line or, if that is more level than upright, below it."""
        x1, y1, x2, y2 = self
        if self._is_upright:
            return x - x1 - (y - y1) * (x2 - x1) / (y2 - y1)
        return y - y1 - (x - x1) * (y2 - y1) / (x2 - x1)

    def clearance(self, width: float, height: float) -> float:
        return CLEARANCE * (width if self._is_upright else height)

    def lies_between(self, start: Point, end: Point) -> bool:
        """Whether a step from one side to the other passes between the line's ends."""
        step = Line(*start, *end)
        return step.offset(*self[:2]) * step.offset(*self[2:]) <= 0

    def enters(self, height: int, width: int) -> bool:
        """Whether the rectangle that it spans reaches into a frame of this size."""
        xs, ys = self[::2], self[1::2]
        return min(xs) < width and max(xs) > 0 and min(ys) < height and max(ys) > 0


class Passage:
    """Where one object is in relation to a line."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._centre: Point | None = None
        self._side: bool | None = None  # on which it was last counted to be, as an index into the directions
        self._went_through = False  # and not around an end, when its centre last changed sides

    def move(self, box: Sequence[float]) -> str | None:
        """The direction in which it has now crossed, if it has. `box` is xmin, ymin, xmax and ymax."""
        left, top, right, bottom = box
        centre = ((left + right) / 2, (top + bottom) / 2)
        offset = self._line.offset(*centre)
        side = offset > 0
        if self._centre is None:
            self._side = side
        elif side != (self._line.offset(*self._centre) > 0):
            self._went_through = self._line.lies_between(self._centre, centre)
        self._centre = centre
        if side == self._side or abs(offset) < self._line.clearance(right - left, bottom - top):
            return None
        self._side = side
        return self._line.directions[side] if self._went_through else None


@dataclass(frozen=True)
class Counts:
    """All that has been counted up to one frame."""

    events: Counter[tuple[str, int]]  # by event and class id
    labels: Mapping[int, str]
    line: Line | None

    @property
    def class_ids(self) -> list[int]:
        return sorted(class_id for event, class_id in self.events if event == SEEN)

    def by_label(self, event: str) -> dict[str, int]:
        return {self.labels[each]: count for each in self.class_ids if (count := self.events[event, each])}

    def text_of(self, class_id: int) -> str:
        """For example "3 (1 left, 2 right)"."""
        total = f"{self.events[SEEN, class_id]:,}"
        if not self.line:
            return total
        return f"{total} ({', '.join(f'{self.events[way, class_id]:,} {way}' for way in self.line.directions)})"
