"""A `SquareFinder` for every task, which also knows what is unfamiliar."""

from dataclasses import replace

import numpy as np
from square_finder import LABELS, SquareFinder, square

from shardline.core.data.instances import Appearance
from shardline.core.data.masks import BoxMask, mask_column
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities

CORNER = np.full((28, 28), 255, np.uint8)  # every mask lacks the top right quarter of its box
CORNER[:14, 14:] = 0


def at_night(colour="red", **size):
    """Unfamiliar, by its background."""
    pixels = square(colour, **size)
    pixels[(pixels == 128).all(axis=2)] = 0
    return pixels


def both_squares():
    return np.hstack([square("red"), square("blue")])


class WaryFinder(SquareFinder):
    def __init__(self, location="squares", task="detection", labels=LABELS, threshold=0.4):
        super().__init__(location, labels=labels)
        self.task = TASKS[task]
        thresholds = {} if self.task.names_one_class else dict.fromkeys(labels, threshold)
        spec = self.card.spec.model_copy(update={"task": task})
        self.card = self.card.model_copy(update={"spec": spec, "thresholds": thresholds, "unfamiliar_above": 0.2})
        self._detector = SquareFinder()

    def _predict(self, image):
        found = self._detector._predict(image)
        if self.task.has_masks:
            masks = [BoxMask(tuple(box), CORNER.tobytes()) for box in found.boxes.tolist()]
            found = replace(found, masks=mask_column(masks))
        if not self.task.has_boxes:
            found = from_probabilities(np.array([0, *(0.75 if key in found.classes else 0.25 for key in LABELS)]))
        return replace(found, appearance=Appearance(novelty=abs(int(image[0, 0, 0]) - 128) / 255))
