"""All that is needed to build a network again, apart from its weights."""

import math
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from shardline.core.data.dataset import TaskName
from shardline.vision.models.statistics import Statistics

# What a stored spec that names no architecture means.
UNNAMED_ARCHITECTURES = {"detection": "retinanet", "classification": "classifier"}
LEAST_SIDE_TO_SKIP_FINEST_LEVEL = 40  # pixels; without that level the heads do a quarter of the work
SHAPE_TOLERANCE = 1.5  # an anchor still overlaps a box well when their shapes differ by this factor


class Pyramid(BaseModel, frozen=True):
    """What a detector has on top of its backbone."""

    kind: Literal["fpn", "bifpn"] = "fpn"
    filters: int = 64
    repeats: int = 1
    head_layers: int = 2
    head_filters: int = 64
    separable: bool = True
    activation: str = "relu"
    levels: tuple[int, int] | None = None  # None: as the box sizes call for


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
    architecture: str
    backbone: str
    labels: dict[int, str]
    image_size: tuple[int, int]
    garden_layout: bool = False  # Model Garden's own layers and padding, which its checkpoints were trained with
    pyramid: Pyramid | None = None
    anchors: Anchors | None = None
    max_detections: int = 100

    @model_validator(mode="before")
    @classmethod
    def _name_the_architecture(cls, values: Any) -> Any:
        if isinstance(values, dict) and "architecture" not in values:
            return values | {"architecture": UNNAMED_ARCHITECTURES.get(values.get("task", ""))}
        return values


def finest_level(statistics: Statistics) -> int:
    small, _ = statistics.box_sides
    return 4 if small >= LEAST_SIDE_TO_SKIP_FINEST_LEVEL else 3


def choose_anchors(statistics: Statistics, levels: tuple[int, int] | None = None) -> Anchors:
    """Anchors that span the boxes' sizes and shapes, on no more levels than that takes."""
    small, large = statistics.box_sides
    min_level = levels[0] if levels else finest_level(statistics)
    size = _clamp(small / 2**min_level, 1.5, 4.0)
    doublings = math.ceil(math.log2(max(large / (size * 2**min_level), 1)))
    max_level = levels[1] if levels else int(_clamp(min_level + doublings - 1, 5, 7))

    narrow, usual, wide = (_clamp(shape, 1 / 8, 8) for shape in statistics.box_shapes)
    shapes = [usual]
    if usual / narrow > SHAPE_TOLERANCE:
        shapes.insert(0, narrow)
    if wide / usual > SHAPE_TOLERANCE:
        shapes.append(wide)
    return Anchors(min_level=min_level, max_level=max_level, size=round(size, 2), scales=3, shapes=tuple(shapes))


def _clamp(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
