"""A few hundred images, each of which is compared with every other. They are known by their position in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardline.dataset.checks.union_find import UnionFind
from shardline.dataset.splits.alignment import likeness, rough_likeness, views_of

DISTANCE_NOISE = 0.02  # about the distance between an image and a moved copy
FEWEST_FRAMES = 5  # a smaller scene may be one photo with its crops

_FAINT_DETAIL = 2  # in levels of 255, between neighbouring cells
_LEAST_DETAILED_SHARE = 0.2
_MOST_TWO_TONE_SHARE = 0.9
_MOST_EVEN_SHARE = 0.35
_UNMOVED_LIKENESS = 0.8
_CROWD_SHARE = 0.15
_SMALLEST_CROWD = 5


class Link(NamedTuple):
    """Two images that show one scene."""

    strength: float  # a scene that has to be divided is cut at its weakest links
    first: int
    second: int


class Batch:
    def __init__(self, greys: np.ndarray, scenes: Sequence[int]) -> None:
        """Images that have the same number in `scenes` are linked already."""
        self._greys = greys
        self._views = views_of(greys)
        self._rough = rough_likeness(self._views)
        self.distances = 1 - np.maximum(self._rough, self._rough.T)
        # From each image to an unrelated one. The upper quartile is that even where the batch has only two scenes.
        rank = len(greys) * 3 // 4
        self.stranger_distances = np.partition(self.distances, rank, axis=1)[:, rank]
        self.scenes = UnionFind(len(greys))
        self.scenes.join_equal(scenes)
        self.links: list[Link] = []

    def link(self, first: int, second: int) -> None:
        if self.scenes.join(first, second):
            self.links.append(Link(1 - float(self.distances[first, second]), first, second))

    def likeness(self, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """How well the fine detail of each pair agrees, up to 1. It costs far more than their distance."""
        if not len(firsts):
            return np.zeros(0)
        first_is_whole = self._rough[firsts, seconds] >= self._rough[seconds, firsts]
        wholes = np.where(first_is_whole, firsts, seconds)
        parts = np.where(first_is_whole, seconds, firsts)
        return likeness(self._greys, self._views, wholes, parts)

    def recognisable(self) -> np.ndarray:
        """Whether each image's likeness to another says anything.

        A plain shape on a plain ground fits every other of its kind once it is moved. It counts only where a good
        part of the batch has it in the same place.
        """
        centres = self._views.centres[0]
        crowds = (centres @ centres.T >= _UNMOVED_LIKENESS).sum(axis=1)
        in_a_crowd = crowds >= max(_SMALLEST_CROWD, _CROWD_SHARE * len(centres))
        return np.asarray(in_a_crowd | ~_is_plain(self._greys))


def _is_plain(greys: np.ndarray) -> np.ndarray:
    """Whether each image is flat nearly everywhere, or is one tone on an even ground, however noisy."""
    down = np.abs(np.diff(greys, axis=1))[:, :, 1:]
    across = np.abs(np.diff(greys, axis=2))[:, 1:]
    detailed_share = (np.maximum(down, across) > _FAINT_DETAIL).mean(axis=(1, 2))
    is_drawn = (_two_tone_share(greys) >= _MOST_TWO_TONE_SHARE) & (_even_share(greys) >= _MOST_EVEN_SHARE)
    return np.asarray(is_drawn | (detailed_share < _LEAST_DETAILED_SHARE))


def _two_tone_share(greys: np.ndarray) -> np.ndarray:
    """Otsu's measure: the share of the variance that the best division into dark and light explains."""
    levels = np.sort(greys.reshape(len(greys), -1), axis=1)
    levels -= levels.mean(axis=1, keepdims=True)
    darker = np.arange(1, levels.shape[1], dtype=np.float32)
    explained = (levels.cumsum(axis=1)[:, :-1] ** 2 / (darker * darker[::-1])).max(axis=1)
    return np.asarray(explained / levels.var(axis=1).clip(min=1))


def _even_share(greys: np.ndarray) -> np.ndarray:
    """The largest share of each image that has one brightness. Real light is seldom even, on the plainest wall."""
    count, side, _ = greys.shape
    patches = greys.reshape(count, side // 4, 4, side // 4, 4).mean(axis=(2, 4)).reshape(count, -1)
    alike = np.abs(patches[:, :, None] - patches[:, None, :]) <= _FAINT_DETAIL
    return np.asarray(alike.mean(axis=2).max(axis=1))
