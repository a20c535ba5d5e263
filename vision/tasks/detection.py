"""Object detection."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pycocotools import mask

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.tasks import coco
from shardline.vision.tasks.scores import Mark, Mistake, Prediction, Resampler, Review, Scores
from shardline.vision.tasks.task import Recipe, Task

if TYPE_CHECKING:
    from shardline.vision.networks.network import Network

MATCH_IOU = 0.5


class Detection(Task):
    metric = class_metric = "AP50"
    counted = "boxes"
    heads = Recipe(batch_size=8, learning_rate=1e-2, epochs=30, steps=(400, 6000))
    fine_tuning = Recipe(batch_size=8, learning_rate=1e-3, epochs=30, steps=(400, 20000))
    cached_views = 8

    def network(self, spec: NetworkSpec, precision: str = "float32") -> "Network":
        from shardline.vision.networks.detector import Detector

        return Detector(spec, precision)

    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Scores:
        return coco.average_precision(examples, predictions, labels)

    def resampler(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Resampler:
        return coco.resampler(examples, predictions, labels)

    def least_score(self, examples: Sequence[Example]) -> float:
        return 0.3

    def thresholds(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
    ) -> dict[int, float]:
        return coco.best_thresholds(examples, predictions, labels)

    def answers(
        self, prediction: Prediction, labels: LabelMap, thresholds: Mapping[int, float]
    ) -> list[dict[str, Any]]:
        return [
            {"label": labels[class_id], "id": class_id, "score": score, "box": corners}
            for corners, score, class_id in coco.detections(prediction)
            if score >= thresholds.get(class_id, coco.FALLBACK_THRESHOLD)
        ]

    def review(
        self,
        examples: Sequence[Example],
        predictions: Sequence[Prediction],
        labels: LabelMap,
        thresholds: Mapping[int, float],
    ) -> Review:
        place = {class_id: index for index, class_id in enumerate([*labels, None])}
        confusion, mistakes = np.zeros((len(place), len(place)), int), []
        for example, prediction in zip(examples, predictions, strict=True):
            answers = self.answers(prediction, labels, thresholds)
            marks, faults, severity = [], Counter[str](), 0.0
            for truth, guess in _pair_up(example, answers):
                box = None if truth is None else example.boxes[truth]
                answer = None if guess is None else answers[guess]
                if box and box.ignored:
                    continue
                confusion[place[box.label if box else None], place[answer["id"] if answer else None]] += 1
                right = bool(box and answer and box.label == answer["id"])
                if box:
                    marks.append(Mark(box[:4], labels[box.label], "true" if right else "missed"))
                if answer:
                    text = f"{answer['label']} {answer['score']:.2f}"
                    marks.append(Mark(tuple(answer["box"]), text, "right" if right else "wrong"))
                if not right:
                    faults["wrong class" if box and answer else "missed" if box else "extra"] += 1
                    severity += bool(box) + (answer["score"] if answer else 0)
            if faults:
                caption = ", ".join(f"{count} {fault}" for fault, count in faults.most_common())
                mistakes.append(Mistake(example, caption, severity, marks))
        return Review([*labels.values(), "nothing"], confusion, sorted(mistakes, key=lambda m: -m.severity))


def _pair_up(example: Example, answers: list[dict[str, Any]]) -> list[tuple[int | None, int | None]]:
    """Indices of true boxes and answers that overlap, those of the same class first, then the ones left alone."""
    truths, guesses = set(range(len(example.boxes))), list(range(len(answers)))
    pairs: list[tuple[int | None, int | None]] = []
    if truths and guesses:
        crowds = [box.crowd for box in example.boxes]
        overlaps = mask.iou(_sized([a["box"] for a in answers]), _sized([b[:4] for b in example.boxes]), crowds)
        for same_class in (True, False):
            for guess in list(guesses):
                near = [
                    truth
                    for truth in np.flatnonzero(overlaps[guess] >= MATCH_IOU).tolist()
                    if truth in truths and (example.boxes[truth].label == answers[guess]["id"]) == same_class
                ]
                if near:
                    truth = max(near, key=lambda t: (not example.boxes[t].ignored, overlaps[guess, t]))
                    pairs.append((truth, guess))
                    guesses.remove(guess)
                    if not crowds[truth]:
                        truths.remove(truth)
    return pairs + [(truth, None) for truth in sorted(truths)] + [(None, guess) for guess in guesses]


def _sized(corners: Sequence[Sequence[float]]) -> np.ndarray:
    boxes = np.array(corners, np.float64)
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
