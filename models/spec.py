"""All that is needed to build a network again, apart from its weights."""

import math
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from shardline.core.data.dataset import TaskName
from shardline.models.statistics import Statistics
from shardline.models.tiling import Tiling
from shardline.tasks import TASKS

# What a stored spec that names no architecture means.
UNNAMED_ARCHITECTURES = {"detection": "retinanet", "classification": "classifier"}
FINEST_LEVEL = 3  # its cells are 2**3 pixels
LEAST_SIDE_TO_SKIP_FINEST_LEVEL = 40  # pixels; without that level the heads do a quarter of the work
SHAPE_TOLERANCE = 1.5  # an anchor still overlaps a box well when their shapes differ by this factor
# A box that is larger, smaller or of another shape than an anchor by these factors still has an IoU of about 0.5.
COVERED_SIDE_FACTOR = math.sqrt(2)
COVERED_SHAPE_FACTOR = 2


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
    # The rest is for dense detectors.
    box_layers: int = 0  # of a head for the boxes alone; without one, they share the classes' head
    bins: int = 0  # a distance to an edge is a distribution over so many (Li et al., 2020), or else one number
    detail_layers: int = 0  # more convolutions on the pixels, at stride 4 and again at the finest level
    pools_context: bool = False  # on the coarsest level, so that its cells see all of a large object
    bottom_up: bool = False  # a second path, from the finest level to the coarsest (Liu et al., 2018)


class Anchors(BaseModel, frozen=True):
    min_level: int
    max_level: int
    size: float  # of the smallest anchor of a level, in cells
    scales: int  # per doubling of the size
    shapes: tuple[float, ...]  # width over height

    @property
    def per_cell(self) -> int:
        return self.scales * len(self.shapes)

    @property
    def sides(self) -> tuple[float, float]:
        """The root of the area of the smallest anchor and of the largest, in pixels."""
        return self.size * 2**self.min_level, self.size * 2 ** (self.max_level + 1 - 1 / self.scales)


class NetworkSpec(BaseModel, frozen=True):
    task: TaskName
    name: str
    architecture: str
    backbone: str
    labels: dict[int, str]
    image_size: tuple[int, int]
    backbone_size: tuple[int, int] | None = None  # to which a token classifier of an earlier release shrinks its input
    garden_layout: bool = False  # Model Garden's own layers and padding, which its checkpoints were trained with
    pyramid: Pyramid | None = None
    anchors: Anchors | None = None
    max_detections: int = 100  # in one input of the network, which may be a tile
    proposals: int | None = None  # the boxes that a second stage looks at in any image; it takes more in a crowd
    tiling: Tiling | None = None
    max_merged_detections: int | None = None  # in a whole image, from all its tiles
    white_level: float | None = None  # the value that is white in images of more than 8 bits, if it trained on any

    @property
    def has_boxes(self) -> bool:
        return TASKS[self.task].has_boxes

    @model_validator(mode="before")
    @classmethod
    def _name_the_architecture(cls, values: Any) -> Any:
        if isinstance(values, dict) and "architecture" not in values:
            return values | {"architecture": UNNAMED_ARCHITECTURES.get(values.get("task", ""))}
        return values


def finest_level(statistics: Statistics) -> int:
    small, _ = statistics.box_sides
    return FINEST_LEVEL + 1 if small >= LEAST_SIDE_TO_SKIP_FINEST_LEVEL else FINEST_LEVEL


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


def anchors_cover(anchors: Anchors, statistics: Statistics, fresh: Anchors) -> bool:
    """Whether they reach the boxes' sizes and shapes, as far as `fresh` anchors chosen for these boxes do."""
    small, large = statistics.box_sides
    smallest, largest = anchors.sides
    fresh_smallest, fresh_largest = fresh.sides
    return (
        smallest <= max(small, fresh_smallest) * COVERED_SIDE_FACTOR
        and largest >= min(large, fresh_largest) / COVERED_SIDE_FACTOR
        and min(anchors.shapes) <= min(fresh.shapes) * COVERED_SHAPE_FACTOR
        and max(anchors.shapes) >= max(fresh.shapes) / COVERED_SHAPE_FACTOR
    )


def levels_cover(levels: tuple[int, int], statistics: Statistics) -> bool:
    """Whether a pyramid without anchors is fine enough. The leeway keeps a few new boxes from costing a trained top."""
    small, _ = statistics.box_sides
    return levels[0] <= finest_level(statistics) or small >= LEAST_SIDE_TO_SKIP_FINEST_LEVEL / COVERED_SIDE_FACTOR


def _clamp(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
