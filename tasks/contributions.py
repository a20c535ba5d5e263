"""A score taken apart by image and class, so that resampling it is a matter of sums."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Contributions:
    """What each image adds to one metric. A class's score is its sum of `earned` over its sum of `counts`.

    That is exact for recall. For AP it is the first-order expansion in the images' weights, and it reads the precision
    at every recall, while `class_scores` reads it at COCO's levels.
    """

    # These four are parallel. An image and a class can have any number of entries.
    images: np.ndarray  # positions among the examples
    classes: np.ndarray  # positions among the labels
    earned: np.ndarray
    counts: np.ndarray  # true boxes or images

    class_scores: np.ndarray  # NaN for a class with nothing to count
    class_weights: np.ndarray  # each class's share of the overall score

    @property
    def overall(self) -> float:
        # Rounded, because a perfect score should be 1 even where the weights add up to a hair less.
        return round(float(np.nansum(self.class_scores * self.class_weights)), 12)

    @property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.classes, self.counts, len(self.class_scores)).astype(int)

    @property
    def item_weights(self) -> np.ndarray:
        """For each class, the share of the overall score that one of its true boxes or images has."""
        return self.class_weights / np.maximum(self.class_counts, 1)
