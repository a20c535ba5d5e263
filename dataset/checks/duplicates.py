"""Find copies and near copies of images in n log n time.

Images are sorted by several rotations of a perceptual hash, and each is compared with a fixed number of
neighbours in each order. A thousand frames of one still scene therefore cost no more than any other thousand.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from shardline.dataset.checks.thumbnails import COLOUR_SIDE, colours_of
from shardline.dataset.checks.union_find import UnionFind

_NEIGHBOURS = range(-4, 4)
_ROTATIONS = range(0, 64, 8)
_MOST_HASH_BITS = 12
# In levels of 255 between thumbnails. Saving again or resizing stays below both; a moved object passes the second.
_MOST_MEAN_DIFFERENCE = 3.0
_MOST_CELL_DIFFERENCE = 12
_BRIGHTNESS_BITS = np.uint64(40)  # the low bits of a sort key, below the leading bits of the hash
_CHUNK = 512


class NearCopies:
    """Images are known by their position in `thumbnails`."""

    def __init__(self, thumbnails: Sequence[bytes]) -> None:
        self._thumbnails = thumbnails
        hashes = []
        brightness = []
        for start in range(0, len(thumbnails), _CHUNK):
            pixels = self._pixels(range(start, min(start + _CHUNK, len(thumbnails))))
            hashes.append(_perceptual_hashes(pixels))
            brightness.append(pixels.sum(axis=1, dtype=np.uint64))
        self._hashes = np.concatenate(hashes)
        self._brightness = np.concatenate(brightness)

    def _pixels(self, indices: Sequence[int]) -> np.ndarray:
        return colours_of(self._thumbnails, indices).reshape(len(indices), -1)

    def clusters(self) -> list[int]:
        """For each image, the first of all those that a chain of near copies leads to, itself included."""
        clusters = UnionFind(len(self._hashes))
        everything = np.arange(len(self._hashes))
        roots = everything
        for left, right in self._candidates(everything, everything):
            apart = roots[left] != roots[right]
            joined = [clusters.join(one, other) for one, other in self._confirmed(left[apart], right[apart])]
            if any(joined):
                roots = np.array(clusters.roots())
        return clusters.roots()

    def matches(self, queries: Sequence[int], among: Sequence[int]) -> dict[int, int]:
        """A near copy in `among` for each of the `queries` that has one."""
        if not queries or not among:
            return {}
        found = {}
        unmatched = np.ones(len(self._hashes), bool)
        for left, right in self._candidates(np.array(queries), np.array(among)):
            to_compare = unmatched[left]
            for query, match in self._confirmed(left[to_compare], right[to_compare]):
                found[query] = match
                unmatched[query] = False
        return found

    def _candidates(self, queries: np.ndarray, among: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of pairs whose hashes are close, each as an array of queries and an array of their neighbours."""
        for rotation in _ROTATIONS:
            rotated = self._hashes << np.uint64(rotation) | self._hashes >> np.uint64((64 - rotation) % 64)
            leading_bits = rotated >> _BRIGHTNESS_BITS << _BRIGHTNESS_BITS
            keys = leading_bits | self._brightness  # brightness orders equal hashes
            ordered = among[np.argsort(keys[among], kind="stable")]
            places = np.searchsorted(keys[ordered], keys[queries])
            for step in _NEIGHBOURS:
                others = ordered[np.clip(places + step, 0, len(ordered) - 1)]
                close = np.bitwise_count(self._hashes[queries] ^ self._hashes[others]) <= _MOST_HASH_BITS
                yield queries[close], others[close]

    def _confirmed(self, left: np.ndarray, right: np.ndarray) -> Iterator[tuple[int, int]]:
        """The pairs whose thumbnails are nearly the same."""
        for start in range(0, len(left), _CHUNK):
            ones = left[start : start + _CHUNK]
            others = right[start : start + _CHUNK]
            same = are_near_copies(self._pixels(ones.tolist()), self._pixels(others.tolist()))
            yield from zip(ones[same].tolist(), others[same].tolist(), strict=True)


def are_near_copies(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Row by row, where a row has the colours of one thumbnail."""
    difference = np.abs(ones.astype(np.int16) - others)
    alike_overall = difference.mean(axis=-1) <= _MOST_MEAN_DIFFERENCE
    alike_everywhere = difference.max(axis=-1) <= _MOST_CELL_DIFFERENCE
    return np.asarray(alike_overall & alike_everywhere)


def _perceptual_hashes(pixels: np.ndarray) -> np.ndarray:
    """The signs of the 64 lowest cosine frequencies, in integers so that every machine gets the same."""
    grey = pixels.reshape(-1, COLOUR_SIDE, COLOUR_SIDE, 3).sum(axis=3, dtype=np.int64)
    angles = np.outer(np.arange(8), np.arange(COLOUR_SIDE) + 0.5) * np.pi / COLOUR_SIDE
    cosines = np.round(64 * np.cos(angles)).astype(np.int64)
    # A threshold of one level keeps the noise of flat areas from flipping bits.
    signs = (cosines @ grey @ cosines.T).reshape(-1, 64) > 64 * 64 * 3 * COLOUR_SIDE
    return np.packbits(signs, axis=1).view(">u8").ravel().astype(np.uint64)
