"""The geometry of the report's line charts. The page draws them as SVG, where labels stay text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 460, 260
LEFT, RIGHT, TOP, BOTTOM = 44, 14, 12, 40


@dataclass(frozen=True)
class Line:
    name: str
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    x_title: str
    x_ticks: list[tuple[float, str]]  # position and text
    y_ticks: list[tuple[float, str]]
    dots: bool


def _ticks(most: float) -> list[float]:
    """Round numbers from zero to at least `most`."""
    most = most or 1
    magnitude = 10 ** math.floor(math.log10(most / 5))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor * 6 >= most)
    return [index * step for index in range(math.ceil(most / step - 1e-9) + 1)]


def line_chart(lines: Sequence[Line], x_title: str, y_most: float | None = None, dots: bool = False) -> Chart | None:
    points = [point for line in lines for point in line.points]
    if not points:
        return None
    xs, ys = _ticks(max(x for x, _ in points)), _ticks(y_most or max(y for _, y in points))

    def place(x: float, y: float) -> tuple[float, float]:
        across = LEFT + x / xs[-1] * (WIDTH - LEFT - RIGHT)
        return round(across, 1), round(HEIGHT - BOTTOM - y / ys[-1] * (HEIGHT - TOP - BOTTOM), 1)

    return Chart(
        lines=[Line(line.name, [place(*point) for point in line.points]) for line in lines],
        x_title=x_title,
        x_ticks=[(place(x, 0)[0], f"{x:g}") for x in xs],
        y_ticks=[(place(0, y)[1], f"{y:g}") for y in ys],
        dots=dots,
    )
