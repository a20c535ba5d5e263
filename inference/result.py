"""What `Model.predict` returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from shardline.inference.drawing import draw_answers
from shardline.tasks.prediction import Answer


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What a model found in one image, best first. A classifier finds one class, and no box."""

    height: int  # of the upright image
    width: int
    _answers: list[Answer]
    _pixels: Callable[[], np.ndarray]  # a file is decoded again to be drawn, so that many results fit in memory
    frame: int | None = None  # in a video, from 0
    seconds: float | None = None  # from the video's start

    @property
    def boxes(self) -> np.ndarray:
        """N×4: xmin, ymin, xmax and ymax, in pixels of the upright image."""
        corners = [answer.box for answer in self._answers if answer.box]
        rows = np.array([(box.xmin, box.ymin, box.xmax, box.ymax) for box in corners]).reshape(-1, 4)
        return (rows * (self.width, self.height, self.width, self.height)).astype(np.float32)

    @property
    def scores(self) -> np.ndarray:
        """N scores in 0–1."""
        return np.array([answer.score for answer in self._answers], np.float32)

    @property
    def labels(self) -> list[str]:
        """N class names."""
        return [answer.label for answer in self._answers]

    @property
    def class_ids(self) -> np.ndarray:
        """N ids, as in the label map."""
        return np.array([answer.class_id for answer in self._answers], np.int64)

    @property
    def label(self) -> str | None:
        """A classifier's answer, or the class of the best detection. None if nothing scored high enough."""
        return self._answers[0].label if self._answers else None

    @property
    def score(self) -> float | None:
        """The score of `label`."""
        return self._answers[0].score if self._answers else None

    def draw(self) -> Image.Image:
        """A copy of the upright image, with the boxes and labels drawn on it."""
        image = Image.fromarray(self._pixels())
        draw_answers(image, self._answers)
        return image

    def __len__(self) -> int:
        return len(self._answers)

    def __repr__(self) -> str:
        found = ", ".join(answer.caption for answer in self._answers) or "nothing"
        return f"<Result for {self.width}×{self.height} pixels: {found}>"


def answers_of(result: Result) -> list[Answer]:
    """For the commands, which print boxes in 0–1. It is no part of the public interface."""
    return result._answers
