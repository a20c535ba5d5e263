"""Match a detector's answers with the true boxes, to count its confusions and list its mistakes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from pycocotools import mask

from shardline.core.data.dataset import Box, Example
from shardline.core.data.label_map import LabelMap
from shardline.vision.tasks.prediction import Answer, Corners
from shardline.vision.tasks.scores import Fault, Mark, Mistake, Review, worst_first

MATCH_IOU = 0.5


class _Pair(NamedTuple):
    """A true box and the answer that overlaps it. Either may be missing, but not both."""

    truth: Box | None
    answer: Answer | None

    @property
    def true_id(self) -> int | None:
        return self.truth.label if self.truth else None

    @property
    def predicted_id(self) -> int | None:
        return self.answer.class_id if self.answer else None

    @property
    def is_right(self) -> bool:
        return self.true_id == self.predicted_id

    def fault(self, labels: LabelMap) -> Fault:
        """What is wrong with a pair that is not right."""
        truth = labels[self.truth.label] if self.truth else None
        if self.answer is None:
            return Fault(truth, answer=None)
        return Fault(truth, self.answer.label, self.answer.score)

    @property
    def severity(self) -> float:
        """A missed box costs 1, and a wrong answer costs its score."""
        cost = 0.0
        if self.truth:
            cost += 1
        if self.answer:
            cost += self.answer.score
        return cost


def review_boxes(examples: Sequence[Example], answers: Iterable[list[Answer]], labels: LabelMap) -> Review:
    """`answers` has a list for each example."""
    index_of = {class_id: index for index, class_id in enumerate([*labels, None])}  # None is "nothing"
    confusion = np.zeros((len(index_of), len(index_of)), int)
    mistakes = []
    right_scores = []
    for example, image_answers in zip(examples, answers, strict=True):
        pairs = [pair for pair in _pair_up(example.boxes, image_answers) if not (pair.truth and pair.truth.ignored)]
        for pair in pairs:
            confusion[index_of[pair.true_id], index_of[pair.predicted_id]] += 1
        right_scores += [pair.answer.score for pair in pairs if pair.answer and pair.is_right]
        if not all(pair.is_right for pair in pairs):
            mistakes.append(_mistake(example, pairs, labels))
    return Review([*labels.values(), "nothing"], confusion, worst_first(mistakes), right_scores)


def _mistake(example: Example, pairs: list[_Pair], labels: LabelMap) -> Mistake:
    marks = []
    faults = []
    severity = 0.0
    for pair in pairs:
        truth, answer = pair
        if truth:
            name = labels[truth.label]
            marks.append(Mark(Corners.of(truth), name, name, "true" if pair.is_right else "missed"))
        if answer and answer.box:
            marks.append(Mark(answer.box, answer.label, answer.caption, "right" if pair.is_right else "wrong"))
        if not pair.is_right:
            faults.append(pair.fault(labels))
            severity += pair.severity
    kinds = Counter(fault.kind for fault in faults)
    caption = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    return Mistake(example, caption, faults, severity, marks)


def _pair_up(truths: Sequence[Box], answers: list[Answer]) -> list[_Pair]:
    """Pair greedily, best answer first: within a class, then across classes. What is left over comes last."""
    overlaps = _overlaps(truths, answers)
    free_truths = set(range(len(truths)))
    free_answers = list(range(len(answers)))
    pairs = []
    for same_class in (True, False):
        for answer_index in list(free_answers):
            answer = answers[answer_index]
            overlap = overlaps[answer_index]
            candidates = [
                index
                for index in np.flatnonzero(overlap >= MATCH_IOU).tolist()
                if index in free_truths and (truths[index].label == answer.class_id) == same_class
            ]
            if not candidates:
                continue
            # A box that counts comes before an ignored one, however well that one fits.
            truth_index = max(candidates, key=lambda index: (not truths[index].ignored, overlap[index]))
            pairs.append(_Pair(truths[truth_index], answer))
            free_answers.remove(answer_index)
            if not truths[truth_index].crowd:  # a crowd can match any number of answers
                free_truths.remove(truth_index)
    missed = [_Pair(truths[index], None) for index in sorted(free_truths)]
    extra = [_Pair(None, answers[index]) for index in free_answers]
    return pairs + missed + extra


def _overlaps(truths: Sequence[Box], answers: list[Answer]) -> np.ndarray:
    """The IoU of each answer (rows) with each true box (columns)."""
    if not truths or not answers:
        return np.zeros((len(answers), len(truths)))
    answer_boxes = _origins_and_sizes([answer.box for answer in answers if answer.box])
    true_boxes = _origins_and_sizes([Corners.of(truth) for truth in truths])
    return np.asarray(mask.iou(answer_boxes, true_boxes, [truth.crowd for truth in truths]))


def _origins_and_sizes(boxes: list[Corners]) -> np.ndarray:
    """The form that pycocotools wants. Which axis comes first makes no difference to an IoU."""
    corners = np.array(boxes, np.float64)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
