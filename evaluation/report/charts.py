"""The geometry of the report's line charts. The page draws them as SVG, where labels stay text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH = 460
HEIGHT = 260

# The margins around the plot.
LEFT = 44
RIGHT = 14
TOP = 12
BOTTOM = 40

MOST_STEPS = 6  # between an axis's first tick and its last


@dataclass(frozen=True)
class Line:
    name: str
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    """Lines and ticks, in the coordinates of the SVG."""

    lines: list[Line]
    x_title: str
    x_ticks: list[tuple[float, str]]  # position and text
    y_ticks: list[tuple[float, str]]
    dots: bool  # whether each point is marked


def line_chart(lines: Sequence[Line], x_title: str, y_most: float | None = None, dots: bool = False) -> Chart | None:
    """Both axes start at zero. The y axis reaches `y_most`, or else the highest point. None if there are no points."""
    points = [point for line in lines for point in line.points]
    if not points:
        return None
    x_ticks = _ticks(max(x for x, _ in points))
    y_ticks = _ticks(y_most or max(y for _, y in points))

    def svg_x(x: float) -> float:
        return round(LEFT + x / x_ticks[-1] * (WIDTH - LEFT - RIGHT), 1)

    def svg_y(y: float) -> float:
        return round(HEIGHT - BOTTOM - y / y_ticks[-1] * (HEIGHT - TOP - BOTTOM), 1)

    def svg_line(line: Line) -> Line:
        return Line(line.name, [(svg_x(x), svg_y(y)) for x, y in line.points])

    return Chart(
        lines=[svg_line(line) for line in lines],
        x_title=x_title,
        x_ticks=[(svg_x(x), f"{x:g}") for x in x_ticks],
        y_ticks=[(svg_y(y), f"{y:g}") for y in y_ticks],
        dots=dots,
    )


def _ticks(most: float) -> list[float]:
    """Round numbers from zero to at least `most`."""
    most = most or 1
    magnitude = 10 ** math.floor(math.log10(most / 5))
    round_steps = [magnitude * factor for factor in (1, 2, 5, 10)]
    step = next(size for size in round_steps if size * MOST_STEPS >= most)
    step_count = math.ceil(most / step - 1e-9)  # a rounding error must not add a tick
    return [index * step for index in range(step_count + 1)]
