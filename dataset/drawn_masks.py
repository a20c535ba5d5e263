"""Masks as label files state them. Only what has passed through here reaches pycocotools, which trusts its input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardline.core.data.instances import Box
from shardline.core.data.masks import WHOLE_IMAGE, Corners, Mask, Outline, Rle, RunLengths, Size
from shardline.core.images import MAX_PIXELS

_FAR_OUTSIDE = 1000  # sides of the image
_LONGEST_PERIMETER = 1000  # likewise; drawing takes memory for each pixel along it
_LEAST_AREA = 0.5  # pixels


@dataclass(frozen=True, slots=True)
class Painted(Mask):
    """A bitmap that is still as its tool encoded it. A detector never needs it, so only the checks decode it."""

    paint: Callable[..., np.ndarray]  # takes the image's size and the arguments. Damage raises ValueError
    arguments: tuple[Any, ...]

    def within(self, box: Corners, size: Size) -> np.ndarray:
        return RunLengths.of(pixels_of(self, size)).within(box, size)

    def run_lengths(self, size: Size) -> Rle:
        return RunLengths.of(pixels_of(self, size)).run_lengths(size)


def pixels_of(mask: Mask, size: Size) -> np.ndarray:
    """Booleans for the whole image, whose pixels are an outline's units. A bitmap may bring a size of its own."""
    if isinstance(mask, Painted):
        return mask.paint(size, *mask.arguments)
    if isinstance(mask, Outline):
        mask = inside_image(mask, size, size)
    return mask.within(WHOLE_IMAGE, mask.size if isinstance(mask, RunLengths) else size)


def inside_image(outline: Outline, frame: tuple[float, float], size: Size) -> Outline:
    """In 0–1 of `frame` and cut off at its edges, without the polygons that then enclose nothing."""
    polygons = []
    for polygon in outline.polygons:
        if len(polygon) < 6 or len(polygon) % 2:
            continue
        points = np.reshape(polygon, (-1, 2)) / frame[::-1]
        if not np.abs(points).max() < _FAR_OUTSIDE:  # nor is NaN
            continue
        points = points if points.min() >= 0 and points.max() <= 1 else _clipped(points)
        xs, ys = (points - points[:1]).T
        area = np.abs(xs[1:] * ys[:-1] - xs[:-1] * ys[1:]).sum() / 2  # the halves of a figure of eight do not cancel
        if area * size[0] * size[1] >= _LEAST_AREA and np.abs(np.diff(points, axis=0)).sum() < _LONGEST_PERIMETER:
            polygons.append(tuple(points.ravel().tolist()))
    return Outline(tuple(polygons))


def _clipped(points: np.ndarray) -> np.ndarray:
    """A point is added wherever a side crosses an edge, so that moving the outer ones onto it bends no side."""
    for axis, edge in ((0, 0), (0, 1), (1, 0), (1, 1)):
        following = np.roll(points, -1, axis=0)
        before, after = points[:, axis] - edge, following[:, axis] - edge
        crossing = np.flatnonzero(before * after < 0)
        shares = before[crossing] / (before - after)[crossing]
        cuts = points[crossing] + shares[:, None] * (following - points)[crossing]
        cuts[:, axis] = edge
        points = np.insert(points, crossing + 1, cuts, axis=0)
        points = points[points[:, axis] <= 1 if edge else points[:, axis] >= 0]
    return points


def polygon_box(label: str, xs: Sequence[float], ys: Sequence[float]) -> Box:
    """An object with this outline."""
    polygon = tuple(value for point in zip(xs, ys, strict=True) for value in point)
    return Box(min(ys), min(xs), max(ys), max(xs), label, mask=Outline((polygon,)))


def union(masks: Sequence[Mask]) -> Mask:
    """The parts of one object, in pixels."""
    outlines = [mask for mask in masks if isinstance(mask, Outline)]
    if len(outlines) < len(masks):
        return Painted(_any_of, tuple(masks))
    return Outline(tuple(polygon for outline in outlines for polygon in outline.polygons))


def _any_of(size: Size, *masks: Mask) -> np.ndarray:
    pixels = np.zeros(size, bool)
    for mask in masks:
        pixels |= pixels_of(mask, size)
    return pixels


def runs(lengths: Sequence[int], size: Size) -> np.ndarray:
    """Row by row, from the lengths of runs that are empty and filled by turns."""
    area = size[0] * size[1]
    if min(size) < 1 or area > MAX_PIXELS or sum(lengths) != area or min(lengths) < 0:
        raise ValueError("its run lengths do not add up to its size")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def placed(patch: np.ndarray, top: int, left: int, size: Size) -> np.ndarray:
    """A bitmap of part of the image, in the whole."""
    pixels = np.zeros(size, bool)
    patch = patch[max(-top, 0) :, max(-left, 0) :]
    place = pixels[max(top, 0) :, max(left, 0) :][: len(patch), : patch.shape[1]]
    place[:] = patch[: len(place), : place.shape[1]]
    return pixels
