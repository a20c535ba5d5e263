"""What a model says about one image, in the same form for every task and every runtime.

A `Prediction` holds everything that the model returned. `Task.answers` picks from it the `Answer`s worth reporting.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from shardline.core.data.dataset import Box


class Corners(NamedTuple):
    """The order of every box's corners, as in the serving signature. Each is in 0–1 of the upright image."""

    ymin: float
    xmin: float
    ymax: float
    xmax: float

    @classmethod
    def of(cls, box: Box) -> Self:
        return cls(box.ymin, box.xmin, box.ymax, box.xmax)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Parallel arrays with a row for each guess, before any threshold.

    A detector has a row for each detection, best first. A classifier has a row for each class id, and no boxes.
    """

    class_ids: np.ndarray  # N label-map ids
    scores: np.ndarray  # N, in 0–1
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))  # each row in the order of `Corners`

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray) -> Self:
        """A classifier's prediction. A probability's position is its class id."""
        return cls(class_ids=np.arange(len(probabilities)), scores=probabilities)

    @classmethod
    def from_signature(cls, outputs: Mapping[str, np.ndarray]) -> Self:
        """Read one image's share of the serving signature's outputs."""
        if "probabilities" in outputs:
            return cls.from_probabilities(outputs["probabilities"])
        count = int(outputs["num_detections"])  # the rows after these are padding
        return cls(
            class_ids=outputs["detection_classes"][:count],
            scores=outputs["detection_scores"][:count],
            boxes=outputs["detection_boxes"][:count],
        )

    @classmethod
    def from_bytes(cls, encoded: bytes) -> Self:
        """The reverse of `as_bytes`."""
        words = np.frombuffer(encoded, "<i4")
        rows = words[0]
        floats = words[1 + rows :].view("<f4")
        return cls(class_ids=words[1 : 1 + rows], scores=floats[:rows], boxes=floats[rows:].reshape(-1, 4))

    def as_bytes(self) -> bytes:
        """The number of rows, the class ids, the scores and the boxes, all in 32 bits as a model returns them."""
        integers = np.append(len(self.scores), self.class_ids).astype("<i4")
        floats = np.append(self.scores, self.boxes).astype("<f4")
        return integers.tobytes() + floats.tobytes()

    def best(self) -> tuple[int, float]:
        """The class id and the score of the row with the highest score."""
        row = self.scores.argmax()
        return int(self.class_ids[row]), float(self.scores[row])

    def detections(self) -> list[tuple[int, float, Corners]]:
        """The class id, the score and the box of each of a detector's rows."""
        boxes = [Corners(*row) for row in self.boxes.tolist()]
        return list(zip(self.class_ids.tolist(), self.scores.tolist(), boxes, strict=True))

    def with_boxes_scaled(self, y_factor: float, x_factor: float) -> Self:
        """A copy whose boxes are stretched away from the top left corner, and clipped to the image."""
        scaled = self.boxes * np.array([y_factor, x_factor, y_factor, x_factor])
        return replace(self, boxes=scaled.clip(0, 1))


@dataclass(frozen=True)
class Answer:
    """One thing that a model reports about an image."""

    label: str
    class_id: int
    score: float
    box: Corners | None = None  # None if the answer is about the whole image

    @property
    def caption(self) -> str:
        return f"{self.label} {self.score:.2f}"

    def as_json(self) -> dict[str, Any]:
        """The answer as `predict --json` prints it."""
        fields: dict[str, Any] = {"label": self.label, "id": self.class_id, "score": self.score}
        if self.box is not None:
            fields["box"] = list(self.box)
        return fields
