"""Recognise an image by what it shows, after it has been converted, compressed or resized.

An image's *look* is 16 random projections of its thumbnail. They keep the distance between two thumbnails
(Johnson and Lindenstrauss), but are far too few to show the picture, so a published model may carry them.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

_PROJECTIONS = 16
LOOK = re.compile(f"[0-9a-f]{{{4 * _PROJECTIONS}}}")  # each projection has 16 bits
_STEPS_IN_A_LEVEL = 4  # of the 255 levels of a pixel
_SAME_IMAGE = 4.0  # levels, as the root of the mean square
# A still camera's frames all look alike, so a copy must also be much nearer than the nearest few known images are.
_RIVAL_RANK = 8
_STANDS_OUT = 0.5


def look_of(cells: np.ndarray) -> str:
    """`cells` are a thumbnail's values in 0–255. Looks are stored, so this must never give another result."""
    projected = _signs(cells.size) @ (cells.ravel() - 128.0) * _STEPS_IN_A_LEVEL / np.sqrt(cells.size)
    return np.round(projected).astype("<i2").tobytes().hex()


@cache
def _signs(cells: int) -> np.ndarray:
    """From a hash, since NumPy does not promise the same random numbers in every release."""
    noise = np.frombuffer(hashlib.shake_128(b"look").digest(_PROJECTIONS * cells), np.int8)
    return np.where(noise < 0, -1.0, 1.0).reshape(_PROJECTIONS, cells)


def recognise(images: Iterable[tuple[str, str]], known: Mapping[str, str]) -> dict[str, str]:
    """For the MD5 of each image that is a known one, the MD5 that it is known by.

    `images` are pairs of an MD5 and a look, and `known` gives looks by MD5. Where a look is empty, only the MD5 counts.
    """
    found = {}
    unknown = {}
    for md5, look in images:
        if md5 in known:
            found[md5] = md5
        elif look:
            unknown[md5] = look
    by_look = {look: md5 for md5, look in known.items() if look}
    if not unknown or not by_look:
        return found

    from scipy.spatial import KDTree  # slow to import, and an unchanged run has no unknown image

    tree = KDTree(_points(by_look))
    reach = _SAME_IMAGE / _STANDS_OUT
    distances, positions = tree.query(_points(unknown.values()), k=[1, _RIVAL_RANK], distance_upper_bound=reach)
    originals = list(by_look.values())
    for md5, (nearest, rival), (position, _) in zip(unknown, distances, positions, strict=True):
        if nearest <= min(_SAME_IMAGE, _STANDS_OUT * rival):
            found[md5] = originals[position]
    return found


def _points(looks: Iterable[str]) -> np.ndarray:
    """Scaled so that a distance is in levels."""
    steps = np.frombuffer(bytes.fromhex("".join(looks)), "<i2").reshape(-1, _PROJECTIONS)
    return steps / (_STEPS_IN_A_LEVEL * np.sqrt(_PROJECTIONS))
