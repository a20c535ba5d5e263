"""Find copies and near copies of pictures in n log n time.

Pictures are sorted by several rotations of a perceptual hash, and each is compared with a fixed number of
neighbours in each order. A thousand frames of one still scene therefore cost no more than any other thousand.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from shardline.dataset.checks.inspection import THUMBNAIL_SIDE

_NEIGHBOURS = range(-4, 4)
_ROTATIONS = range(0, 64, 8)
_MOST_HASH_BITS = 12
# In levels of 255 between thumbnails. Saving again or resizing stays below both; a moved object passes the second.
_MOST_MEAN_DIFFERENCE = 3.0
_MOST_CELL_DIFFERENCE = 12
_CHUNK = 512


class Lookalikes:
    def __init__(self, thumbnails: Sequence[bytes]) -> None:
        self._thumbnails = thumbnails
        hashes, brightness = [], []
        for start in range(0, len(thumbnails), _CHUNK):
            pixels = self._pixels(range(start, min(start + _CHUNK, len(thumbnails))))
            hashes.append(_perceptual_hashes(pixels))
            brightness.append(pixels.sum(axis=1, dtype=np.uint64))
        self._hashes, self._brightness = np.concatenate(hashes), np.concatenate(brightness)

    def _pixels(self, indices: Sequence[int]) -> np.ndarray:
        """A few at a time, so that the thumbnails are never in memory twice."""
        return np.frombuffer(b"".join([self._thumbnails[i] for i in indices]), np.uint8).reshape(len(indices), -1)

    def clusters(self) -> list[int]:
        """For each picture, a number that it shares with all that a chain of near copies leads to."""
        parents = list(range(len(self._hashes)))

        def root(index: int) -> int:
            while parents[index] != index:
                parents[index] = parents[parents[index]]
                index = parents[index]
            return index

        everything, roots = np.arange(len(parents)), np.arange(len(parents))
        for left, right in self._candidates(everything, everything):
            apart = roots[left] != roots[right]
            pairs = list(self._confirmed(left[apart], right[apart]))
            for one, other in pairs:
                parents[root(one)] = root(other)
            if pairs:
                roots = np.array([root(index) for index in range(len(parents))])
        return list(roots.tolist())

    def matches(self, queries: Sequence[int], among: Sequence[int]) -> dict[int, int]:
        """A near copy in `among` for each of the `queries` that has one."""
        found: dict[int, int] = {}
        open_still = np.ones(len(self._hashes), bool)
        if queries and among:
            for left, right in self._candidates(np.array(queries), np.array(among)):
                for one, other in self._confirmed(left[open_still[left]], right[open_still[left]]):
                    found[one], open_still[one] = other, False
        return found

    def _candidates(self, queries: np.ndarray, among: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rotation in _ROTATIONS:
            rotated = self._hashes << np.uint64(rotation) | self._hashes >> np.uint64((64 - rotation) % 64)
            keys = rotated >> np.uint64(40) << np.uint64(40) | self._brightness  # brightness orders equal hashes
            ordered = among[np.argsort(keys[among], kind="stable")]
            places = np.searchsorted(keys[ordered], keys[queries])
            for step in _NEIGHBOURS:
                others = ordered[np.clip(places + step, 0, len(ordered) - 1)]
                close = np.bitwise_count(self._hashes[queries] ^ self._hashes[others]) <= _MOST_HASH_BITS
                yield queries[close], others[close]

    def _confirmed(self, left: np.ndarray, right: np.ndarray) -> Iterator[tuple[int, int]]:
        for start in range(0, len(left), _CHUNK):
            ones, others = left[start : start + _CHUNK], right[start : start + _CHUNK]
            difference = np.abs(self._pixels(ones.tolist()).astype(np.int16) - self._pixels(others.tolist()))
            same = (difference.mean(axis=1) <= _MOST_MEAN_DIFFERENCE) & (
                difference.max(axis=1) <= _MOST_CELL_DIFFERENCE
            )
            yield from zip(ones[same].tolist(), others[same].tolist(), strict=True)


def _perceptual_hashes(pixels: np.ndarray) -> np.ndarray:
    """The signs of the 64 lowest cosine frequencies, in integers so that every machine gets the same."""
    grey = pixels.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3).sum(axis=3, dtype=np.int64)
    angles = np.outer(np.arange(8), np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
    cosines = np.round(64 * np.cos(angles)).astype(np.int64)
    # A threshold of one level keeps the noise of flat areas from flipping bits.
    signs = (cosines @ grey @ cosines.T).reshape(-1, 64) > 64 * 64 * 3 * THUMBNAIL_SIDE
    return np.packbits(signs, axis=1).view(">u8").ravel().astype(np.uint64)
