"""Predictions that have been matched with the annotations. Every figure about a model comes from these."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.tasks.contributions import Contributions
from shardline.tasks.review import Review
from shardline.tasks.scores import Figures, Scores


class Matches(ABC):
    """Each part is worked out only if it is asked for. Classes outside `labels` do not count."""

    def __init__(self, examples: Sequence[Example], labels: LabelMap) -> None:
        self.examples = examples
        self.labels = labels

    @property
    @abstractmethod
    def scores(self) -> Scores:
        """The overall scores, and each class's."""

    def by_size(self) -> dict[str, Figures]:
        """The overall scores for objects of each size, where the task has objects."""
        return {}

    def thresholds(self) -> dict[int, float]:
        """For each class id, the lowest score that is worth reporting. A classifier always names its best class."""
        return {}

    def use(self, thresholds: Mapping[int, float]) -> None:  # noqa: B027
        """Say at which thresholds the model answers, where a score depends on that. Call it before any is read."""

    @abstractmethod
    def review(self, thresholds: Mapping[int, float]) -> Review:
        """Compare the answers at these thresholds with the annotations."""

    @cached_property
    def contributions(self) -> dict[str, Contributions]:
        """What each image adds to each overall score."""
        return self._contributions(np.arange(len(self.examples)), self.labels)

    def contributions_within(self, images: Sequence[int], labels: LabelMap) -> dict[str, Contributions]:
        """The contributions as if there were only these images, in rising order, and only these of the classes."""
        if len(images) == len(self.examples) and list(labels) == list(self.labels):
            return self.contributions
        return self._contributions(np.array(images, int), labels)

    @abstractmethod
    def _contributions(self, images: np.ndarray, labels: LabelMap) -> dict[str, Contributions]: ...


def class_positions(class_ids: np.ndarray, labels: LabelMap) -> np.ndarray:
    """The position of each class id among `labels`. It is `len(labels)` for one that is not among them."""
    ids = np.array([*labels, np.iinfo(np.int64).max])  # the last one ends every search
    order = ids.argsort()
    nearest = order[ids[order].searchsorted(class_ids)]
    positions = np.where(ids[nearest] == class_ids, nearest, len(labels))
    return positions.astype(np.min_scalar_type(len(labels)))  # NumPy sorts small types several times faster
