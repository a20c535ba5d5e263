"""How a model does at its score thresholds, in the same form for every task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.masks import Mask
from shardline.tasks.scores import Figures

CONFIDENT_SCORE = 0.9

# A true box or class with the model's answer to it. `image` is a position among the examples. `truth` and `answer` are
# positions among the classes, and one of them may be `Review.nothing`. `score` is the answer's, or 0.
PAIR = np.dtype([("image", np.int32), ("truth", np.int32), ("answer", np.int32), ("score", np.float64)])


class Mark(NamedTuple):
    """A box to draw on an image with a mistake."""

    corners: tuple[float, ...]  # a row of `Instances.boxes`
    class_name: str
    text: str
    kind: Literal["true", "missed", "right", "wrong"]  # the first two are true boxes, the last two predicted ones
    mask: Mask | None = None


def caption(name: str, score: float) -> str:
    return f"{name} {score:.2f}"


class Fault(NamedTuple):
    """One thing that is wrong with the answers for an image."""

    truth: str | None  # the true class; None for an answer where nothing is labelled
    answer: str | None  # the class that the model named; None for a box that it missed
    score: float = 0  # of the answer

    @property
    def kind(self) -> str:
        if self.truth is None:
            return "extra"
        if self.answer is None:
            return "missed"
        return "wrong class"


@dataclass(frozen=True, eq=False)
class Review:
    """It holds one table, and makes the faults and marks of an image only when they are asked for."""

    examples: Sequence[Example]
    classes: list[str]
    pairs: np.ndarray  # of PAIR, in the order of the images and of their true boxes

    @property
    def nothing(self) -> int:
        return len(self.classes)

    @cached_property
    def is_right(self) -> np.ndarray:
        """For each pair."""
        return self.pairs["truth"] == self.pairs["answer"]

    @property
    def is_found(self) -> np.ndarray:
        """For each true box or image that counts."""
        return self.is_right[self.pairs["truth"] != self.nothing]

    @cached_property
    def mistakes(self) -> list[int]:
        """The images with a fault, worst first. A truth that is not found costs 1, and a wrong answer its score."""
        wrong = ~self.is_right
        images = self.pairs["image"][wrong]
        costs = self.pairs["score"][wrong] + np.where(self.pairs["truth"][wrong] == self.nothing, 0, 1)
        mistaken = np.flatnonzero(np.bincount(images))
        severities = np.bincount(images, costs)[mistaken]
        return mistaken[np.argsort(-severities, kind="stable")].tolist()

    @cached_property
    def confident_score(self) -> float:
        """From which score on an answer counts as confident. Some models never score high, so theirs is lower."""
        right_scores = self.pairs["score"][self.is_right]
        return min(CONFIDENT_SCORE, float(np.median(right_scores))) if len(right_scores) else CONFIDENT_SCORE

    @cached_property
    def true_counts(self) -> np.ndarray:
        """For each class and for nothing, as in the next two, the number of pairs that have it as their truth."""
        return np.bincount(self.pairs["truth"], minlength=self.nothing + 1)

    @cached_property
    def answer_counts(self) -> np.ndarray:
        return np.bincount(self.pairs["answer"], minlength=self.nothing + 1)

    @cached_property
    def right_counts(self) -> np.ndarray:
        return np.bincount(self.pairs["truth"][self.is_right], minlength=self.nothing + 1)

    def precision_and_recall(self, position: int) -> Figures:
        right = self.right_counts[position]
        predicted = self.answer_counts[position]
        actual = self.true_counts[position]
        return {
            "precision": float(right / predicted) if predicted else None,
            "recall": float(right / actual) if actual else None,
        }

    @cached_property
    def commonest_confusions(self) -> list[tuple[tuple[int, int], int]]:
        """Each two classes that are taken for each other, in either direction, and how often. One may be `nothing`."""
        truths = self.pairs["truth"][~self.is_right]
        answers = self.pairs["answer"][~self.is_right]
        shape = (self.nothing + 1, self.nothing + 1)
        cells = np.ravel_multi_index((np.minimum(truths, answers), np.maximum(truths, answers)), shape)
        cells, counts = np.unique(cells, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        firsts, seconds = np.unravel_index(cells[order], shape)
        return list(zip(zip(firsts.tolist(), seconds.tolist(), strict=True), counts[order].tolist(), strict=True))

    def confusion(self, positions: Sequence[int]) -> np.ndarray:
        """The confusion matrix of these classes. Rows are the truth, columns the answers."""
        places = np.full(self.nothing + 1, len(positions))  # all other classes share a last row and column
        places[list(positions)] = np.arange(len(positions))
        matrix = np.zeros((len(positions) + 1, len(positions) + 1), int)
        np.add.at(matrix, (places[self.pairs["truth"]], places[self.pairs["answer"]]), 1)
        return matrix[:-1, :-1]

    def pairs_of(self, image: int) -> np.ndarray:
        return self.pairs[self._starts[image] : self._starts[image + 1]]

    def faults(self, image: int) -> list[Fault]:
        pairs = self.pairs_of(image).tolist()
        return [
            Fault(self._name(truth), self._name(answer), score)
            for _, truth, answer, score, *_ in pairs
            if truth != answer
        ]

    def marks(self, image: int) -> list[Mark]:
        """The true boxes and the answers, where the task has boxes."""
        return []

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.pairs["image"].searchsorted(np.arange(len(self.examples) + 1))

    def _name(self, position: int) -> str | None:
        return None if position == self.nothing else self.classes[position]
