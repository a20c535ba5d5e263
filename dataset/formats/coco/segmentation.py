"""COCO's `segmentation`: a list of polygons, or run lengths that may be compressed."""

import re
from contextlib import suppress

import numpy as np

from shardline.core.data.masks import Mask, Outline, RunLengths, Size
from shardline.dataset.drawn_masks import Painted, runs

_DAMAGED = Outline(())  # the checks report it
_COMPRESSED_NUMBER = re.compile(r"[P-o]{0,6}[0-O]")


def mask_of(segmentation: object) -> Mask | None:
    if not segmentation or segmentation == [[]]:
        return None
    with suppress(TypeError, ValueError, OverflowError, KeyError):
        if isinstance(segmentation, dict):
            height, width = map(int, segmentation["size"])
            counts = segmentation["counts"]
            return Painted(_paint, ((height, width), counts if isinstance(counts, str) else tuple(map(int, counts))))
        if isinstance(segmentation, list):
            polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
            return Outline(tuple(tuple(map(float, polygon)) for polygon in polygons))
    return _DAMAGED


def bounds_of(mask: object) -> tuple[float, float, float, float] | None:
    """The xmin, ymin, xmax and ymax in pixels of run lengths that are sound."""
    if isinstance(mask, Painted):
        with suppress(ValueError):
            return RunLengths.of(_paint((0, 0), *mask.arguments)).pixel_bounds
    return None


def _paint(_: Size, own_size: Size, counts: str | tuple[int, ...]) -> np.ndarray:
    """The runs go down the columns."""
    return runs(_expanded(counts) if isinstance(counts, str) else counts, own_size[::-1]).T


def _expanded(text: str) -> list[int]:
    """A letter holds five bits of a signed number, lowest first. The fourth and later count from the last but one."""
    numbers = _COMPRESSED_NUMBER.findall(text)
    if sum(map(len, numbers)) != len(text):
        raise ValueError("its run lengths are damaged")
    lengths: list[int] = []
    for letters in numbers:
        bits = 5 * len(letters)
        value = sum((ord(letter) - ord("0")) % 32 << 5 * place for place, letter in enumerate(letters))
        value -= (value >> (bits - 1)) << bits
        lengths.append(value + lengths[-2] if len(lengths) > 2 else value)
    return lengths
