"""The facts about a training split from which anchors and the schedule follow."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from shardline.core.data.dataset import Dataset, Example
from shardline.models.tiling import Tiling, Window


class Statistics(BaseModel, frozen=True):
    most_boxes: int = 0  # in one image or tile, of any split
    box_sides: tuple[float, ...] = ()  # 2nd and 98th percentile of the root of the area, in input pixels
    box_shapes: tuple[float, ...] = ()  # 10th, 50th and 90th percentile of width over height
    most_boxes_before_tiling: int = 0  # in one whole image, where the records hold tiles


def statistics_of(dataset: Dataset, size: tuple[int, int]) -> Statistics:
    # Not at the top: every process reads manifests, and most have no use for the backbones.
    from shardline.models.sizing import box_sizes

    return _statistics(box_sizes(dataset.split_view("train"), size), dataset.examples)


def statistics_of_tiles(dataset: Dataset, tiles: list[Example], size: tuple[int, int], tiling: Tiling) -> Statistics:
    """Ignored boxes are left out of the sizes: most are slivers at a tile's edge."""
    rows: list[list[float]] = []
    for tile in tiles:
        if tile.split == "train":
            extent = tiling.extent(Window(0, 0, tile.height, tile.width), size)
            rows += (tile.instances.sizes[~tile.instances.ignored] * extent).tolist()
    statistics = _statistics(np.array(rows), tiles) if rows else statistics_of(dataset, size)
    return statistics.model_copy(update={"most_boxes_before_tiling": _most_boxes(dataset.examples)})


def _statistics(sizes: np.ndarray, examples: Sequence[Example]) -> Statistics:
    if not len(sizes):
        return Statistics()
    sizes = sizes.clip(min=1e-3)
    return Statistics(
        most_boxes=_most_boxes(examples),
        box_sides=tuple(np.percentile(np.sqrt(sizes.prod(axis=1)), [2, 98]).round(2).tolist()),
        box_shapes=tuple(np.percentile(sizes[:, 1] / sizes[:, 0], [10, 50, 90]).round(3).tolist()),
    )


def _most_boxes(examples: Sequence[Example]) -> int:
    return max(len(example.instances) for example in examples)
