"""Sets of images that grow by joining."""

from collections.abc import Hashable, Iterable


class UnionFind:
    """Images are known by their position. A set is known by its root, which is its first image."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))
        self._sizes = [1] * count

    def root(self, image: int) -> int:
        parents = self._parents
        while parents[image] != image:
            parents[image] = parents[parents[image]]
            image = parents[image]
        return image

    def roots(self) -> list[int]:
        return [self.root(image) for image in range(len(self._parents))]

    def size(self, image: int) -> int:
        return self._sizes[self.root(image)]

    def join(self, first: int, second: int) -> bool:
        """Join the sets of two images, and return whether they were apart."""
        low, high = sorted((self.root(first), self.root(second)))
        if low == high:
            return False
        self._parents[high] = low
        self._sizes[low] += self._sizes[high]
        return True

    def join_equal(self, keys: Iterable[Hashable]) -> None:
        """Join the images that have the same key. There is one key for each image."""
        firsts: dict[Hashable, int] = {}
        for image, key in enumerate(keys):
            first = firsts.setdefault(key, image)
            if first != image:
                self.join(first, image)
