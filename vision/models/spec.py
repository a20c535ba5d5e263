"""All that is needed to build a network again, apart from its weights."""

import math

from pydantic import BaseModel

from shardline.core.data.dataset import TaskName
from shardline.vision.models.catalog import Pyramid
from shardline.vision.models.statistics import Statistics


class Anchors(BaseModel, frozen=True):
    min_level: int
    max_level: int
    size: float  # of the smallest anchor of a level, in cells
    scales: int  # per doubling of the size
    shapes: tuple[float, ...]  # width over height

    @property
    def per_cell(self) -> int:
        return self.scales * len(self.shapes)


class NetworkSpec(BaseModel, frozen=True):
    task: TaskName
    name: str
    backbone: str
    labels: dict[int, str]
    image_size: tuple[int, int]
    garden_layout: bool = False  # Model Garden's own layers and padding, which its checkpoints were trained with
    pyramid: Pyramid | None = None
    anchors: Anchors | None = None
    max_detections: int = 100


def choose_anchors(statistics: Statistics, levels: tuple[int, int] | None = None) -> Anchors:
    """Anchors that span the boxes' sizes and shapes, on no more levels than that takes."""
    small, large = statistics.box_sides
    # Without the finest level the heads do a quarter of the work.
    min_level = levels[0] if levels else 4 if small >= 40 else 3
    size = min(max(small / 2**min_level, 1.5), 4.0)
    doublings = math.ceil(math.log2(max(large / (size * 2**min_level), 1)))
    max_level = levels[1] if levels else min(max(min_level + doublings - 1, 5), 7)
    narrow, usual, wide = (min(max(shape, 1 / 8), 8) for shape in statistics.box_shapes)
    # An anchor still overlaps a box well when their shapes differ by half.
    shapes = [narrow] * (usual / narrow > 1.5) + [usual] + [wide] * (wide / usual > 1.5)
    return Anchors(min_level=min_level, max_level=max_level, size=round(size, 2), scales=3, shapes=tuple(shapes))
