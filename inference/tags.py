"""Where a box's tag can go without hiding a box, its own included, or another tag."""

from typing import NamedTuple

import numpy as np

MOST_COVERED = 0.1  # of a box's area, by all tags together


class Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


class TagLayout:
    """Gives out the room on one image. Ask for the most important tags first."""

    def __init__(self, width: float, height: float, boxes: list[Rectangle]) -> None:
        self._width = width
        self._height = height
        self._obstacles = np.array(boxes, float).reshape(-1, 4)  # the boxes, and then the tags
        sizes = self._obstacles[:, 2:] - self._obstacles[:, :2]
        self._allowances = MOST_COVERED * sizes.prod(axis=1)  # how much more of each may be covered

    def place(self, box: Rectangle, width: float, height: float) -> Rectangle | None:
        """Room for a tag of this size at the box's edge. None if there is none."""
        for spot in self._spots_around(box, width, height):
            covered = self._overlaps(spot)
            if (covered <= self._allowances).all():
                self._obstacles = np.vstack([self._obstacles, spot])
                self._allowances = np.append(self._allowances - covered, 0)
                return spot
        return None

    def _spots_around(self, box: Rectangle, width: float, height: float) -> list[Rectangle]:
        """Above, below, beside and inside the box, each moved as far as it takes to stay in the image."""
        corners = [
            (box.left, box.top - height),
            (box.left, box.bottom),
            (box.right - width, box.top - height),
            (box.right - width, box.bottom),
            (box.right, box.top),
            (box.left - width, box.top),
            (box.left, box.top),
        ]
        spots = []
        for wanted_left, wanted_top in corners:
            left = max(0, min(wanted_left, self._width - width))
            top = max(0, min(wanted_top, self._height - height))
            spots.append(Rectangle(left, top, left + width, top + height))
        return spots

    def _overlaps(self, spot: Rectangle) -> np.ndarray:
        top_left = np.maximum(self._obstacles[:, :2], spot[:2])
        bottom_right = np.minimum(self._obstacles[:, 2:], spot[2:])
        return np.asarray((bottom_right - top_left).clip(min=0).prod(axis=1))
