"""The rows of YOLO label files. What the numbers after the class mean is decided from all rows together."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from shardline.core.data.instances import Box
from shardline.core.data.masks import Outline
from shardline.dataset.annotations import Findings, around, centred, number, unreadable

_FAR_OUTSIDE = 2.0  # no share of a side is this large; the file is in pixels
_MOST = 0.8
_SAMPLE = 2000
_TOLERANCE = 0.005  # of a side, for values that were rounded


class Row(NamedTuple):
    file: str
    line: int
    class_id: float
    values: Sequence[float]


def parse_rows(file: str, text: str) -> list[Row]:
    rows = []
    for line, content in enumerate(text.split("\n"), 1):
        if row := content.partition("#")[0].strip():
            class_id, *values = (number(word, f"a value in line {line}") for word in _words(row))
            rows.append(Row(file, line, class_id, array("d", values)))
    return rows


def _words(row: str) -> list[str]:
    """A comma separates values only where nothing else does. Otherwise it is a decimal comma."""
    words = [word.rstrip(",") for word in row.replace(";", " ").split()]
    return words if len(words) > 1 else row.split(",")


@dataclass(frozen=True)
class Convention:
    fifth_value: Literal["track first", "ignored", "angle"]
    long_rows: Literal["box first", "outline", "outline and one more"]

    def is_centred(self, row: Row) -> bool:
        """Whether the row gives a centre and a size, rather than an outline."""
        return len(row.values) <= 5 or self.long_rows == "box first"

    def box(self, row: Row, label: str, with_mask: bool = False) -> Box:
        values = self._placing_values(row)
        if max(values) > _FAR_OUTSIDE:
            cause = f"line {row.line} has the value {max(values):g}, but YOLO boxes are shares of a side, 0 to 1"
            raise unreadable(cause)
        if self.is_centred(row):
            return centred(label, *values)
        box = around(label, values[0::2], values[1::2])
        return box._replace(mask=Outline((tuple(values),))) if with_mask else box

    def _placing_values(self, row: Row) -> Sequence[float]:
        values = row.values
        if len(values) == 5 and self.fifth_value == "track first":
            return values[1:]
        if len(values) == 5 and self.fifth_value == "angle" and values[4]:
            raise unreadable(f"line {row.line} ends in {values[4]:g}, probably the angle of a turned box in some unit")
        if len(values) >= 4 and self.is_centred(row):
            return values[:4]
        if len(values) >= 7 and self.long_rows == "outline and one more":
            values = values[:-1]
        if len(values) < 6 or len(values) % 2:
            raise unreadable(f"line {row.line} has {len(row.values) + 1} values in place of: class x y width height")
        return values


def decide_convention(rows: list[Row], declares_keypoints: bool, findings: Findings) -> Convention:
    """A finding reports each choice that the files do not declare."""
    of_five = [row for row in rows if len(row.values) == 5]
    long_rows = [row for row in rows if len(row.values) > 5]
    return Convention(
        fifth_value=_meaning_of_fifth_value(of_five, findings),
        long_rows="box first" if declares_keypoints else _meaning_of_long_rows(long_rows, findings),
    )


def _meaning_of_fifth_value(rows: list[Row], findings: Findings) -> Literal["track first", "ignored", "angle"]:
    last_values = [row.values[4] for row in rows]
    if not any(last_values):
        return "ignored"
    if all(row.values[0].is_integer() for row in rows) and not all(value.is_integer() for value in last_values):
        findings.repaired("extra_values", rows[0].file, "rows have a whole number before the box; read as a track's")
        return "track first"
    if all(0 <= value <= 1 for value in last_values):
        meaning = "a confidence"
    elif all(value.is_integer() and value >= -1 for value in last_values):
        meaning = "a track's number"
    else:
        return "angle"
    message = f"rows have a sixth value, ignored as {meaning}; if it is the angle of a turned box, the boxes are wrong"
    findings.warn("extra_values", rows[0].file, message)
    return "ignored"


def _meaning_of_long_rows(
    rows: list[Row], findings: Findings
) -> Literal["box first", "outline", "outline and one more"]:
    if not rows:
        return "outline"
    sample = [row.values for row in rows[:: 1 + len(rows) // _SAMPLE]]
    same_length = len({len(values) for values in sample}) == 1

    def most(verdicts: list[bool]) -> bool:
        return sum(verdicts) >= _MOST * len(verdicts)

    def report(reading: str) -> None:
        findings.warn("extra_values", rows[0].file, f"rows have more values than a box; {reading}")

    if same_length and len(sample[0]) == 6 and all(values[5].is_integer() and values[5] >= 1 for values in sample):
        report("the last two are ignored as a confidence and a track's number")
        return "box first"
    if same_length and most([_has_visibility_flags(values) for values in sample]):
        report("read as a box and keypoints, which kpt_shape in data.yaml would declare")
        return "box first"
    if same_length and len(sample) > 2 and not most([_is_parallelogram(values) for values in sample]):
        values_per_point = [step for step in (2, 3) if most([_box_holds_points(values, step) for values in sample])]
        # An outline's second point lies near its others. A width and height, taken as a point, lie anywhere.
        may_be_outlines = len(sample[0]) % 2 == 0 and most([_box_holds(values, *values[2:4]) for values in sample])
        if values_per_point and may_be_outlines:
            report("read as outlines; if they are a box and keypoints, put kpt_shape in data.yaml")
        elif values_per_point:
            report("read as a box and keypoints, which kpt_shape in data.yaml would declare")
            return "box first"
    if len(sample) > 2 and all(len(values) % 2 for values in sample):
        report("read as outlines that end in a confidence or a track's number; kpt_shape would declare keypoints")
        return "outline and one more"
    return "outline"


def _has_visibility_flags(values: Sequence[float]) -> bool:
    return (len(values) - 4) % 3 == 0 and all(flag in (0, 1, 2) for flag in values[6::3])


def _is_parallelogram(values: Sequence[float]) -> bool:
    """As the four corners of a turned box are."""
    if len(values) not in (8, 9):
        return False
    gaps = (values[axis] + values[4 + axis] - values[2 + axis] - values[6 + axis] for axis in (0, 1))
    return all(abs(gap) < _TOLERANCE for gap in gaps)


def _box_holds_points(values: Sequence[float], step: int) -> bool:
    """Whether the first four values are a box in the image that holds most of the points. 0 0 is a hidden point."""
    if (len(values) - 4) % step or not all(-0.02 <= corner <= 1.02 for corner in centred("", *values[:4]).xyxy):
        return False
    points = [(x, y) for x, y in zip(values[4::step], values[5::step], strict=True) if x > 0 or y > 0]
    return sum(_box_holds(values, x, y) for x, y in points) >= _MOST * len(points)


def _box_holds(values: Sequence[float], x: float, y: float) -> bool:
    centre_x, centre_y, width, height = values[:4]
    return abs(x - centre_x) <= 0.55 * width + _TOLERANCE and abs(y - centre_y) <= 0.55 * height + _TOLERANCE
