"""The interface that every runtime has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardline.core.errors import bad_input
from shardline.core.images import UnreadableImage, check_size
from shardline.models.card import ModelCard
from shardline.tasks.prediction import Prediction


class Runtime(ABC):
    """A model that is ready to run."""

    is_thread_safe = False

    def __init__(self, location: str, card: ModelCard) -> None:
        self.location = location  # of the SavedModel's folder, or of the exported file
        self.card = card

    def check_size(self, height: int, width: int) -> None:
        """Raises `UnreadableImage` for an image that `predict` must not be given."""
        check_size(height, width)
        if tiling := self.card.spec.tiling:
            tiling.check_size(height, width)

    def require_size(self, name: str, height: int, width: int) -> None:
        """`check_size` for an image that cannot be skipped."""
        try:
            self.check_size(height, width)
        except UnreadableImage as error:
            raise bad_input(name, str(error), "Cut it into smaller images.") from None

    @abstractmethod
    def predict(self, images: Sequence[np.ndarray]) -> list[Prediction]:
        """A prediction for each image, before any threshold.

        There is at least one image. Each is upright uint8 RGB of shape H×W×3, may be read-only, and has its own size.
        After an error, the runtime still works.
        """


def by_image(outputs: Mapping[str, Any]) -> list[Prediction]:
    """Split a batch of the serving signature's outputs, as arrays or tensors, into one prediction for each image."""
    columns = [np.array(values) for values in outputs.values()]
    rows = zip(*columns, strict=True)
    return [Prediction.from_signature(dict(zip(outputs, row, strict=True))) for row in rows]
