"""The pixels that one object covers: as people draw them, as COCO stores them, and as a model gives them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from PIL import Image
from pycocotools import mask as coco

Size = tuple[int, int]  # height and width
Corners = Sequence[float]  # ymin, xmin, ymax, xmax in 0–1 of the image
Rle = dict[str, Any]  # COCO's compressed run lengths: "size" and "counts"

WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)
OUTLINE_TOLERANCE = 0.5  # pixels by which a traced outline may leave the mask's edge


class Mask(ABC):
    @abstractmethod
    def within(self, box: Corners, size: Size) -> np.ndarray:
        """Booleans: this part of the image, at this size."""

    @abstractmethod
    def run_lengths(self, size: Size) -> Rle:
        """The whole image, at this size."""

    def outline(self, size: Size) -> "Outline":
        """Traced at this size. A polygon reaches its holes along a line of no width."""
        import cv2  # the light install has none, and needs none to predict

        # Four times as large, so that a contour runs along the pixels' edges and not through their centres.
        rle = self.run_lengths(size)
        left, top, width, height = coco.toBbox(rle).astype(int).tolist()
        pixels = coco.decode(rle)[top : top + height, left : left + width].repeat(4, axis=0).repeat(4, axis=1)
        if not pixels.size:
            return Outline(())
        contours, [links] = cv2.findContours(np.ascontiguousarray(pixels), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        rings = [cv2.approxPolyDP(contour, 4 * OUTLINE_TOLERANCE, closed=True)[:, 0] for contour in contours]
        parts = {index: ring for index, ring in enumerate(rings) if links[index][3] < 0}
        for ring, (*_, parent) in zip(rings, links, strict=True):
            if parent >= 0:
                parts[parent] = _with_hole(parts[parent], ring)
        points = (((ring + 0.5) / 4).round() + np.array([left, top]) for ring in parts.values() if len(ring) > 2)
        return Outline(tuple(tuple((ring / size[::-1]).ravel().tolist()) for ring in points))


@dataclass(frozen=True, slots=True)
class Outline(Mask):
    """All that any of its polygons encloses, as in COCO. Each is x, y, x, y… of three or more points.

    They are in the units of the object's box: past the data's checks, in 0–1 of the upright image.
    """

    polygons: tuple[tuple[float, ...], ...]

    def within(self, box: Corners, size: Size) -> np.ndarray:
        return np.asarray(coco.decode(self._drawn(box, size)), bool)

    def run_lengths(self, size: Size) -> Rle:
        return self._drawn(WHOLE_IMAGE, size)

    def outline(self, size: Size) -> Self:
        return self

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """xmin, ymin, xmax, ymax."""
        xs, ys = ([value for polygon in self.polygons for value in polygon[axis::2]] for axis in (0, 1))
        return min(xs), min(ys), max(xs), max(ys)

    def scaled(self, across: float, down: float, decimals: int = 12) -> "Outline":
        rings = (np.reshape(polygon, (-1, 2)) * (across, down) for polygon in self.polygons)
        return Outline(tuple(tuple(ring.round(decimals).ravel().tolist()) for ring in rings))

    def as_one_polygon(self) -> list[float]:
        """Its parts, joined along lines of no width."""
        return list(reduce(_with_hole, (np.reshape(polygon, (-1, 2)) for polygon in self.polygons)).ravel().tolist())

    def _drawn(self, box: Corners, size: Size) -> Rle:
        ymin, xmin, ymax, xmax = box
        scale = np.array([size[1] / (xmax - xmin), size[0] / (ymax - ymin)])
        # Rounded, so that a label's own pixels come back exactly.
        polygons = [((np.reshape(own, (-1, 2)) - (xmin, ymin)) * scale).round(6).ravel() for own in self.polygons]
        if not polygons:
            return _compressed([size[0] * size[1]], size)
        return dict(coco.merge(coco.frPyObjects([polygon.tolist() for polygon in polygons], *size)))


@dataclass(frozen=True, slots=True)
class RunLengths(Mask):
    """COCO's compressed form. It spans the upright image, whatever its own size."""

    size: Size
    counts: str

    @classmethod
    def of(cls, pixels: np.ndarray) -> Self:
        rle = coco.encode(np.asfortranarray(pixels, np.uint8))
        return cls((pixels.shape[0], pixels.shape[1]), rle["counts"].decode())

    @property
    def pixel_bounds(self) -> tuple[float, float, float, float]:
        """xmin, ymin, xmax, ymax in its own pixels."""
        left, top, width, height = coco.toBbox(self.run_lengths(self.size)).tolist()
        return left, top, left + width, top + height

    def within(self, box: Corners, size: Size) -> np.ndarray:
        ymin, xmin, ymax, xmax = np.multiply(box, self.size * 2).tolist()
        pixels = Image.fromarray(coco.decode(self.run_lengths(self.size)) * np.uint8(255))
        cut = pixels.transform(size[::-1], Image.Transform.EXTENT, (xmin, ymin, xmax, ymax), Image.Resampling.BILINEAR)
        return np.asarray(cut) > 127

    def run_lengths(self, size: Size) -> Rle:
        own = self if size == self.size else self.of(self.within(WHOLE_IMAGE, size))
        return {"size": list(size), "counts": own.counts.encode()}


@dataclass(frozen=True, slots=True)
class BoxMask(Mask):
    """A model's: a square of probabilities that is stretched over a box, and cut off at a half."""

    box: tuple[float, ...]
    values: bytes  # row by row, in 0–255

    @property
    def probabilities(self) -> np.ndarray:
        side = round(len(self.values) ** 0.5)
        return np.frombuffer(self.values, np.uint8).reshape(side, side) / np.float32(255)

    def within(self, box: Corners, size: Size) -> np.ndarray:
        columns = _stretched(self.probabilities.T, self.box[1::2], box[1::2], size[1])
        return _stretched(np.ascontiguousarray(columns.T), self.box[::2], box[::2], size[0]) > 0.5

    def run_lengths(self, size: Size) -> Rle:
        """From the box's pixels alone, since an image may have a hundred masks and millions of pixels."""
        (top, left, _, _), pixels = self.in_pixels(size)
        columns, rows = np.nonzero(np.diff(pixels.T, axis=1, prepend=False, append=False))
        # A run that ends at the foot of a column goes on if the next column begins with one.
        changes, repeats = np.unique((left + columns) * size[0] + top + rows, return_counts=True)
        area = size[0] * size[1]
        changes = changes[(repeats == 1) & (changes < area)]
        return _compressed(np.diff(changes, prepend=0, append=area).tolist(), size)

    def in_pixels(self, size: Size) -> tuple[list[int], np.ndarray]:
        """The corners of the pixels that its box touches in an image of this size, and the mask of those."""
        corners = np.multiply(self.box, size * 2)
        starts = np.floor(corners[:2]).clip(0, np.subtract(size, 1))
        ends = np.ceil(corners[2:]).clip(starts + 1, size)
        top, left, bottom, right = corners = np.concatenate([starts, ends]).astype(int).tolist()
        return corners, self.within(np.divide(corners, size * 2).tolist(), (bottom - top, right - left))


def rectangle(box: Corners) -> Outline:
    ymin, xmin, ymax, xmax = box
    return Outline(((xmin, ymin, xmax, ymin, xmax, ymax, xmin, ymax),))


def mask_column(masks: Sequence[Mask | None]) -> np.ndarray:
    """For `Instances.masks`."""
    return np.array(masks, object)


def stored_mask(mask: Mask | None) -> Any:
    """As JSON, in the two forms of COCO's `segmentation`."""
    if isinstance(mask, RunLengths):
        return {"size": mask.size, "counts": mask.counts}
    if isinstance(mask, BoxMask):
        raise TypeError("a model's mask has no stored form")
    return mask.polygons if isinstance(mask, Outline) else None


def mask_from_stored(stored: Any) -> Mask | None:
    if isinstance(stored, dict):
        return RunLengths(tuple(stored["size"]), stored["counts"])
    return None if stored is None else Outline(tuple(map(tuple, stored)))


def _compressed(counts: list[int], size: Size) -> Rle:
    return dict(coco.frPyObjects({"size": list(size), "counts": counts}, *size))


def _stretched(rows: np.ndarray, own_span: Corners, span: Corners, count: int) -> np.ndarray:
    """`count` rows across `span`, interpolated from those across `own_span`, and 0 outside that.

    It is no matrix product, since BLAS's threads make a small one a hundred times slower on a busy machine.
    """
    centres = span[0] + (np.arange(count, dtype=np.float32) + 0.5) * np.float32((span[1] - span[0]) / count)
    shares = (centres - own_span[0]) / max(own_span[1] - own_span[0], 1e-9)
    fractions, before = np.modf((shares * len(rows) - 0.5).clip(0, len(rows) - 1))
    nearest = before.astype(int)
    stretched = rows[nearest] + fractions[:, None] * np.diff(rows, axis=0, append=rows[-1:])[nearest]
    stretched[(shares < 0) | (shares > 1)] = 0
    return np.asarray(stretched)


def _with_hole(ring: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """One polygon that goes round both, joined where they are nearest."""
    distances = np.square(ring[:, None] - hole).sum(axis=2)
    at, hole_at = np.unravel_index(distances.argmin(), distances.shape)
    return np.concatenate([ring[: at + 1], hole[hole_at:], hole[: hole_at + 1], ring[at:]])
