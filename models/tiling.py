"""How a large image is cut into tiles. `graph/tiles.py` does the same in TensorFlow's ops."""

import math
from typing import NamedTuple

from pydantic import BaseModel

from shardline.core.images import UnreadableImage

# Each tile costs a pass of the network.
MAX_TILES = 4096  # of one image. With `model.tiles=auto`, a square of `MAX_PIXELS` has fewer
MAX_SLIVER_TILES = 32  # of an image so thin that its tiles are nearly all padding
SLIVER_SHARE = 1 / 16  # of a tile's side

# How the tiles' detections are merged, in the SavedModel and around a TFLite file alike.
CORE_SLACK = 0.1  # of the overlap. Two tiles place a centre slightly differently, and must not both give it up
EDGE_MARGIN = 0.02  # of a tile's side: a box that ends this close to an inner edge counts as cut
SAME_OBJECT_IOU = 0.5  # within the region that both tiles show
DUPLICATE_IOU = 0.6
MOST_CUT_BOXES = 512  # the best are joined; each is compared with every detection
JOINING_ROUNDS = 3  # each carries an edge one tile further
OUTWARDS = (-1.0, -1.0, 1.0, 1.0)  # times a box's corners, it makes "further out" the greater number at every edge


class Window(NamedTuple):
    """A part of an image, in pixels."""

    top: int
    left: int
    height: int
    width: int


class Tiling(BaseModel, frozen=True):
    """Lengths are in pixels of the original image."""

    side: int
    overlap: int  # at least, between neighbours. A box that is no longer than this lies whole in some tile
    whole_image: bool = False  # the network also sees the whole image, for objects that are too large for tiles

    def starts(self, length: int) -> list[int]:
        """Where the tiles begin along one axis. They are spread evenly from edge to edge."""
        if length <= self.side:
            return [0]
        gaps = math.ceil((length - self.side) / (self.side - self.overlap))
        return [number * (length - self.side) // gaps for number in range(gaps + 1)]

    def windows(self, height: int, width: int) -> list[Window]:
        """The tiles row by row, and then the whole image if it is used."""
        windows = [
            Window(top, left, min(height, self.side), min(width, self.side))
            for top in self.starts(height)
            for left in self.starts(width)
        ]
        if self.whole_image and len(windows) > 1:
            windows.append(Window(0, 0, height, width))
        return windows

    def check_size(self, height: int, width: int) -> None:
        """Refuses an image that has too many tiles."""
        count = len(self.starts(height)) * len(self.starts(width))
        is_sliver = min(height, width) < SLIVER_SHARE * self.side
        most = MAX_SLIVER_TILES if is_sliver else MAX_TILES
        if count > most:
            cause = f"its {width:,}×{height:,} pixels make {count:,} tiles of {self.side} px"
            raise UnreadableImage(f"{cause}, and the limit{' for so thin an image' if is_sliver else ''} is {most:,}")

    def scale(self, input_size: tuple[int, int]) -> float:
        """Input pixels for each pixel of a tile."""
        return min(input_size) / self.side

    def extent(self, window: Window, input_size: tuple[int, int]) -> tuple[int, int]:
        """The height and width that a window covers in the network's input.

        An image smaller than a tile is scaled as tiles are, so that its objects have the size that the network knows.
        """
        scale = min(input_size[0] / max(window.height, self.side), input_size[1] / max(window.width, self.side))
        return max(1, round(window.height * scale)), max(1, round(window.width * scale))
