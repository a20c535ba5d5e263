"""Several boxes on one line, as a script leaves them that forgets the line break. They look like an outline."""

import math
from collections.abc import Sequence

from shardline.core.errors import bad_input
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.yolo.rows import Row

_MOST = 0.8
_OVERHANG = 0.02


def separate_boxes(files: DataFiles, rows_by_file: list[list[Row]], findings: Findings) -> None:
    """Give each box a row of its own. One outline may look like boxes by chance, so all long rows decide."""
    long_rows = [row for rows in rows_by_file for row in rows if len(row.values) >= 8]
    if not long_rows:
        return
    if sum(len(_boxes_in(row)) > 1 for row in long_rows) < _MOST * len(long_rows):
        _refuse_boxes_without_classes(files, long_rows)
        return
    findings.repaired("extra_values", long_rows[0].file, "rows hold several boxes, each with its class; read as such")
    for rows in rows_by_file:
        rows[:] = [box for row in rows for box in _boxes_in(row)]


def _boxes_in(row: Row) -> list[Row]:
    """The row itself, unless it is a class and a box, perhaps with a confidence, again and again."""
    numbers = [row.class_id, *row.values]
    for length in (5, 6):
        parts = [numbers[start : start + length] for start in range(0, len(numbers), length)]
        if all(len(part) == length and part[0].is_integer() and min(part[1:]) > 0 for part in parts):
            return [row._replace(class_id=part[0], values=part[1:]) for part in parts]
    return [row]


def _refuse_boxes_without_classes(files: DataFiles, rows: list[Row]) -> None:
    """The later classes may be missing, or stuck to the end of the height before them."""
    if not all(len(row.values) % 4 == 0 and _fit_as_boxes(row.values) for row in rows):
        return
    zigzags = [row for row in rows if _zigzags(row.values)]
    if len(zigzags) > len(rows) / 2:
        cause = f"line {zigzags[0].line} seems to hold several boxes, since as an outline it would zigzag"
        fix = "Give each box a line of its own, with its class. If these are keypoints, put kpt_shape in data.yaml."
        raise bad_input(files.where(zigzags[0].file), cause, fix)


def _fit_as_boxes(values: Sequence[float]) -> bool:
    centres_and_sides = zip([*values[0::4], *values[1::4]], [*values[2::4], *values[3::4]], strict=True)
    return all(0 < side / 2 <= min(centre, 1 - centre) + _OVERHANG for centre, side in centres_and_sides)


def _zigzags(values: Sequence[float]) -> bool:
    """Along an outline, the diagonals of four points are together longer than two opposite sides."""
    points = list(zip(values[0::2], values[1::2], strict=True))
    fours = ([points[start - back] for back in range(4)] for start in range(len(points)))
    return any(math.dist(a, c) + math.dist(b, d) < math.dist(a, b) + math.dist(c, d) for a, b, c, d in fours)
