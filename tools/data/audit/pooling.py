"""One vector for each label, from the backbone's features: of the whole image, or of what lies in a box."""

from collections.abc import Mapping

import numpy as np

from shardline.core.images import Size
from shardline.dataset.records.tiles import Tile

Features = Mapping[str, np.ndarray]  # of one image or tile


def image_vector(features: Features) -> np.ndarray:
    """What is in the image, and how its halves differ: some classes differ only in where things are."""
    layout = features["layout"].astype(np.float32)
    rows, columns, _ = layout.shape
    upper_minus_lower = _shares(0, 0.5, rows) - _shares(0.5, 1, rows)
    left_minus_right = _shares(0, 0.5, columns) - _shares(0.5, 1, columns)
    contrasts = [upper_minus_lower @ layout.mean(axis=1), left_minus_right @ layout.mean(axis=0)]
    return np.concatenate([features["content"].astype(np.float32), *contrasts])


def box_vectors(
    tile: Tile, features: Features, extent: np.ndarray, canvas: Size
) -> dict[int, tuple[float, np.ndarray]]:
    """By its position among the image's boxes: how well the tile shows a box, and its vector.

    `extent` is the tile's height and width on the network's canvas.
    """
    maps = [features[level].astype(np.float32) for level in sorted(features)]  # cached ones come in any order
    vectors = {}
    labelled = tile.original.instances
    ignored = labelled.ignored
    for position, (shown, size) in enumerate(zip(_in_tile(labelled.corners, tile), labelled.sizes, strict=True)):
        if ignored[position] or (shown[2:] == shown[:2]).any():
            continue
        ymin, xmin, ymax, xmax = shown * np.tile(extent / canvas, 2)
        means = []
        for values in maps:
            rows, columns, _ = values.shape
            means.append(_shares(xmin, xmax, columns) @ np.tensordot(_shares(ymin, ymax, rows), values, 1))
        sides = np.log(size, dtype=np.float32)
        # The area on the canvas is largest in a tile that shows all of the box, and shows it large.
        vectors[position] = ((ymax - ymin) * (xmax - xmin), np.concatenate([*means, sides]))
    return vectors


def _in_tile(boxes: np.ndarray, tile: Tile) -> np.ndarray:
    """What the tile shows of the boxes, in 0–1 of its window."""
    top, left, height, width = tile.window
    in_pixels = boxes * np.tile([tile.original.height, tile.original.width], 2)
    return ((in_pixels - np.tile([top, left], 2)) / np.tile([height, width], 2)).clip(0, 1)


def _shares(start: float, end: float, cells: int) -> np.ndarray:
    """How much of a stretch, in 0–1 of a map's side, lies in each cell. The shares add up to one."""
    edges = np.linspace(0, 1, cells + 1).clip(start, end)
    return (np.diff(edges) / (end - start)).astype(np.float32)
