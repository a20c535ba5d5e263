"""The interface that every runtime has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from shardline.core.data.instances import Instances
from shardline.core.images import UnreadableImage, check_size
from shardline.core.parallel.resources import usable_cores
from shardline.inference.batches import BATCH_SIZE
from shardline.inference.unreadable import UnreadableInput
from shardline.models.card import ModelCard
from shardline.tasks import TASKS
from shardline.tasks.task import Task

LONGEST_SIDE_BY_SIDE = 4096  # pixels. Each stream keeps the memory that its largest image took


def streams_for(images: Sequence[np.ndarray]) -> int:
    """How many to run side by side. A full batch is a sign of a long job, which repays loading the model again."""
    are_small = all(max(image.shape) <= LONGEST_SIDE_BY_SIDE for image in images)
    return min(usable_cores(), BATCH_SIZE) if len(images) >= BATCH_SIZE and are_small else 1


class Runtime(ABC):
    """A model that is ready to run, one call at a time: two at once can crash oneDNN on a stored detector."""

    batch_size = BATCH_SIZE  # how many images `predict` is best given at once

    def __init__(self, location: str, card: ModelCard) -> None:
        self.location = location  # of the SavedModel's folder, or of the exported file
        self.card = card
        self.task: Task = TASKS[card.spec.task]

    def check_size(self, height: int, width: int) -> None:
        """Raises `UnreadableImage` for an image that `predict` must not be given."""
        check_size(height, width)
        if tiling := self.card.spec.tiling:
            tiling.check_size(height, width)

    def require_size(self, name: str, height: int, width: int, fix: str = "Cut it into smaller images.") -> None:
        """`check_size`, with an error that names the image."""
        try:
            self.check_size(height, width)
        except UnreadableImage as error:
            raise UnreadableInput(name, str(error), fix) from None

    @abstractmethod
    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        """A prediction for each image, before any threshold.

        There is at least one image. Each is upright uint8 RGB of shape H×W×3, may be read-only, and has its own size.
        After an error, the runtime still works.
        """
