"""A segmenter's scores: those of its boxes, and the same with the masks' IoU. Both are those of pycocotools."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from pycocotools import mask as coco

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.masks import rectangle
from shardline.tasks.contributions import Contributions
from shardline.tasks.detection.scoring import BoxMatches
from shardline.tasks.detection.tables import BoxTable
from shardline.tasks.matches import Matches
from shardline.tasks.review import Review
from shardline.tasks.scores import Figures, Scores

PREFIX = "mask_"


class MaskMatches(Matches):
    """The masks decide the thresholds, and what counts as a mistake."""

    def __init__(self, examples: Sequence[Example], predictions: Sequence[Instances], labels: LabelMap) -> None:
        super().__init__(examples, labels)
        self._boxes = BoxMatches(examples, predictions, labels)
        self._masks = BoxMatches(examples, predictions, labels, _by_masks)

    @cached_property
    def scores(self) -> Scores:
        boxes, masks = self._boxes.scores, self._masks.scores
        per_class = {key: _of_masks(masks.per_class[key]) | boxes.per_class[key] for key in self.labels}
        return replace(masks, overall=_of_masks(masks.overall) | boxes.overall, per_class=per_class)

    def by_size(self) -> dict[str, Figures]:
        boxes = self._boxes.by_size()
        return {size: _of_masks(figures) | boxes[size] for size, figures in self._masks.by_size().items()}

    def thresholds(self) -> dict[int, float]:
        return self._masks.thresholds()

    def review(self, thresholds: Mapping[int, float]) -> Review:
        return self._masks.review(thresholds)

    def _contributions(self, images: np.ndarray, labels: LabelMap) -> dict[str, Contributions]:
        boxes, masks = (matches._contributions(images, labels) for matches in (self._boxes, self._masks))
        return {PREFIX + name: own for name, own in masks.items()} | boxes


def _of_masks(figures: Figures) -> Figures:
    return {PREFIX + name: value for name, value in figures.items()}


def _by_masks(table: BoxTable) -> BoxTable:
    """An object that was given only a box is neither a hit nor a miss: it counts as a crowd that fills its box."""
    rows = table.instances.rows()
    sizes = map(tuple, table.image_sizes.tolist())
    shapes = [(row.mask or rectangle(row[:4])).run_lengths(size) for row, size in zip(rows, sizes, strict=True)]
    crowd = table.is_crowd | np.array([row.mask is None for row in rows], bool)
    areas = np.array([coco.area(shape) for shape in shapes], float)
    return table._replace(instances=replace(table.instances, crowd=crowd), shapes=np.array(shapes, object), areas=areas)
