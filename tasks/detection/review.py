"""Pair a detector's answers with the true boxes, also across classes, to tell its kinds of mistake apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.tasks.detection.tables import BoxTable, Reshape, assign_greedily, batches, find_overlaps
from shardline.tasks.detection.thresholds import FALLBACK_THRESHOLD
from shardline.tasks.review import PAIR, Mark, Review, caption

NO_ROW = -1
# A pair also has the position of its true box in the example, and that of its answer in the prediction.
_BOX_PAIR = np.dtype([*PAIR.descr, ("true_row", np.int32), ("answer_row", np.int32)])


@dataclass(frozen=True, eq=False)
class BoxReview(Review):
    predictions: Sequence[Instances]

    def marks(self, image: int) -> list[Mark]:
        true_boxes = self.examples[image].boxes
        found_boxes = self.predictions[image].rows()
        marks = []
        for _, true_class, answer_class, score, true_row, answer_row in self.pairs_of(image).tolist():
            is_right = true_class == answer_class
            if true_row != NO_ROW:
                name = self.classes[true_class]
                box = true_boxes[true_row]
                marks.append(Mark(box[:4], name, name, "true" if is_right else "missed", box.mask))
            if answer_row != NO_ROW:
                name = self.classes[answer_class]
                box = found_boxes[answer_row]
                marks.append(Mark(box[:4], name, caption(name, score), "right" if is_right else "wrong", box.mask))
        return marks


def review_boxes(
    examples: Sequence[Example],
    predictions: Sequence[Instances],
    labels: LabelMap,
    thresholds: Mapping[int, float],
    reshape: Reshape,
) -> Review:
    """The answers are the few detections that reach their class's threshold."""
    least_scores = np.array([*(thresholds.get(class_id, FALLBACK_THRESHOLD) for class_id in labels), np.inf])
    pairs = bytearray()
    for truths, detections in batches(examples, predictions, labels):
        answers = detections.where(detections.scores >= least_scores[detections.classes])
        pairs += _pairs(reshape(truths), reshape(answers), nothing=len(labels)).tobytes()
    return BoxReview(examples, list(labels.values()), np.frombuffer(pairs, _BOX_PAIR), predictions)


def _pairs(truths: BoxTable, answers: BoxTable, nothing: int) -> np.ndarray:
    """For each image: a pair for each true box that counts, and then one for each answer that overlaps no box."""
    paired_answers, paired_truths = _pair_up(truths, answers)
    extra_answers = np.delete(np.arange(len(answers.scores)), paired_answers)
    extra_rows = len(truths.images) + np.arange(len(extra_answers))

    empty_pair = np.array((0, nothing, nothing, 0, NO_ROW, NO_ROW), _BOX_PAIR)
    pairs = np.full(len(truths.images) + len(extra_answers), empty_pair)
    with_truth = pairs[: len(truths.images)]
    with_truth["image"] = truths.images
    with_truth["truth"] = truths.classes
    with_truth["true_row"] = truths.rows
    for rows, chosen in [(paired_truths, paired_answers), (extra_rows, extra_answers)]:
        pairs["image"][rows] = answers.images[chosen]
        pairs["answer"][rows] = answers.classes[chosen]
        pairs["score"][rows] = answers.scores[chosen]
        pairs["answer_row"][rows] = answers.rows[chosen]
    pairs = np.delete(pairs, np.flatnonzero(truths.instances.ignored | (truths.classes == nothing)))
    return pairs.take(pairs["image"].argsort(kind="stable"))


def _pair_up(truths: BoxTable, answers: BoxTable) -> tuple[np.ndarray, np.ndarray]:
    """The answers that get a true box, and those boxes. The best answer comes first: within a class, then across."""
    overlaps = find_overlaps(truths, answers)
    is_other_class = answers.classes[overlaps.detections] != truths.classes[overlaps.truths]
    # A box that counts comes first, however well an ignored one fits.
    is_ignored = truths.instances.ignored[overlaps.truths]
    scores = answers.scores[overlaps.detections]
    offers = overlaps.at(np.lexsort((-overlaps.ious, is_ignored, overlaps.detections, -scores, is_other_class)))
    is_taken = assign_greedily(offers, np.ones(len(offers.ious), int), truths.is_crowd) > 0
    return offers.detections[is_taken], offers.truths[is_taken]
