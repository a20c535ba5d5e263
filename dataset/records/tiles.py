"""Cut a data set's images into tiles, each of which is an example with its own boxes."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from shardline.core.data.dataset import Box, Example
from shardline.core.errors import bad_input
from shardline.core.images import UnreadableImage
from shardline.dataset.records.shards import shuffle_key
from shardline.models.tiling import Tiling, Window

LEAST_VISIBLE = 0.5  # a box of which a tile shows less is ignored there
EMPTY_PER_FILLED = 0.25  # training tiles. Some teach what background is; more would only take time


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
    is_whole_image = max(window.height, window.width) > tiling.side
    if is_whole_image:
        boxes = [_ignored_if_small(box, original, tiling) for box in original.boxes]
    else:
        clipped = (_clipped(box, original, window) for box in original.boxes)
        boxes = [box for box in clipped if box is not None]
    example = original._replace(
        name=f"{original.name}#xywh={window.left},{window.top},{window.width},{window.height}",
        height=window.height,
        width=window.width,
        boxes=tuple(boxes),
    )
    return Tile(original, window, example)


def _ignored_if_small(box: Box, original: Example, tiling: Tiling) -> Box:
    """In the whole image, the network has to find only what tiles may cut."""
    longer_side = max((box.ymax - box.ymin) * original.height, (box.xmax - box.xmin) * original.width)
    return box if longer_side > tiling.overlap else box._replace(difficult=True)


def _clipped(box: Box, original: Example, window: Window) -> Box | None:
    """What the window shows of a box, in 0–1 of the window."""
    ymin = (box.ymin * original.height - window.top) / window.height
    xmin = (box.xmin * original.width - window.left) / window.width
    ymax = (box.ymax * original.height - window.top) / window.height
    xmax = (box.xmax * original.width - window.left) / window.width
    inside = box._replace(ymin=max(ymin, 0.0), xmin=max(xmin, 0.0), ymax=min(ymax, 1.0), xmax=min(xmax, 1.0))
    height = inside.ymax - inside.ymin
    width = inside.xmax - inside.xmin
    if min(height, width) < 1e-6:  # outside, or only touching
        return None
    if height * width < LEAST_VISIBLE * (ymax - ymin) * (xmax - xmin):
        return inside._replace(difficult=True)
    return inside
