"""Cut a data set's images into tiles, each of which is an example with its own boxes."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.errors import bad_input
from shardline.core.images import UnreadableImage
from shardline.dataset.records.shards import shuffle_key
from shardline.models.tiling import Tiling, Window

LEAST_VISIBLE = 0.5  # a box of which a tile shows less is ignored there
EMPTY_PER_FILLED = 0.25  # training tiles. Some teach what background is; more would only take time
_THINNEST = 1e-6  # a box of which a tile shows less lies outside, or only touches it


class Tile(NamedTuple):
    original: Example
    window: Window
    example: Example  # the tile as an image of its own. It keeps the original's source and MD5


def cut_tiles(examples: Iterable[Example], tiling: Tiling) -> list[Tile]:
    """The tiles of one split, shuffled by their content alone. Most empty training tiles are left out."""
    tiles = []
    for example in examples:
        try:
            tiling.check_size(example.height, example.width)
        except UnreadableImage as error:  # the model could not be scored on it
            raise bad_input(example.name, str(error), "Cut it into smaller images, or raise model.tiles.") from None
        tiles += [_tile(example, window, tiling) for window in tiling.windows(example.height, example.width)]
    tiles.sort(key=lambda tile: shuffle_key(tile.example))

    empty = [tile for tile in tiles if tile.example.split == "train" and not tile.example.scored_class_ids]
    kept = max(1, math.ceil(EMPTY_PER_FILLED * (len(tiles) - len(empty))))
    left_out = {tile.example.name for tile in empty[kept:]}
    return [tile for tile in tiles if tile.example.name not in left_out]


def _tile(original: Example, window: Window, tiling: Tiling) -> Tile:
    instances = original.instances
    sides = (original.height, original.width)
    if max(window.height, window.width) > tiling.side:
        # In the whole image, the network has to find only what tiles may cut.
        instances = _ignoring(instances, (instances.sizes * sides).max(axis=1) <= tiling.overlap)
    else:
        origin = np.tile(window[:2], 2)
        moved = replace(instances, boxes=(instances.corners * np.tile(sides, 2) - origin) / np.tile(window[2:], 2))
        shown = moved.clipped()
        heights, widths = moved.sizes.T
        is_cut = shown.sizes.prod(axis=1) < LEAST_VISIBLE * heights * widths
        instances = _ignoring(shown, is_cut)[shown.sizes.min(axis=1) >= _THINNEST]
    name = f"{original.name}#xywh={window.left},{window.top},{window.width},{window.height}"
    return Tile(
        original, window, original._replace(name=name, height=window.height, width=window.width, instances=instances)
    )


def _ignoring(instances: Instances, rows: np.ndarray) -> Instances:
    return replace(instances, difficult=instances.difficult | rows)
