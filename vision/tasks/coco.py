"""Average precision and score thresholds, from the matches that pycocotools makes."""

import contextlib
import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from shardline.core.data.dataset import Example, scored_counts
from shardline.core.data.label_map import LabelMap
from shardline.vision.tasks.credits import Credits, Matches, TrueItems, precision_credits
from shardline.vision.tasks.prediction import Corners, Prediction
from shardline.vision.tasks.scores import Figures, Scores

# Positions among the IoU thresholds 0.50, 0.55, … 0.95.
IOU_50 = 0
IOU_75 = 5

COCO_MAX_DETECTIONS = 100
LEAST_BOXES_FOR_OWN_THRESHOLD = 10
FALLBACK_THRESHOLD = 0.5

# COCO's sizes: the range of a box's area, in pixels of the original image.
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}
_ANY_SIZE = (0, math.inf)
# Marks a difficult box. pycocotools ignores a box whose area is outside the range, without matching it as loosely as
# it would a crowd.
_IGNORED_AREA = -1

_Annotation = dict[str, Any]  # in COCO's JSON form


class _Outcome(NamedTuple):
    """How one detection fared at IoU 0.5."""

    score: float
    is_right: bool


def average_precision(examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Scores:
    evaluation = _evaluate(examples, predictions, labels)
    precision = evaluation.eval["precision"][..., 0, 0]  # there is one area range and one limit on detections
    column_of = {class_id: column for column, class_id in enumerate(sorted(labels))}
    by_class = {class_id: precision[..., column_of[class_id]] for class_id in labels}
    counts = scored_counts(examples)
    overall = _figures(precision)
    return Scores(
        overall=overall,
        per_class={class_id: _figures(by_class[class_id]) for class_id in labels},
        counts={class_id: counts[class_id] for class_id in labels},
        rank=((overall["AP"] or 0) + (overall["AP50"] or 0)) / 2,
        credits=_credits(evaluation, labels),
        curves={class_id: by_class[class_id][IOU_50].tolist() for class_id in labels if counts[class_id]},
    )


def average_precision_by_size(
    examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
) -> dict[str, Figures]:
    precision = _evaluate(examples, predictions, labels, areas=list(SIZES.values())).eval["precision"][..., 0]
    return {size: _figures(precision[..., column]) for column, size in enumerate(SIZES)}


def _figures(precision: np.ndarray) -> Figures:
    """`precision` is indexed by IoU threshold, by recall and perhaps by class."""
    return {
        "AP": _mean_precision(precision),
        "AP50": _mean_precision(precision[IOU_50]),
        "AP75": _mean_precision(precision[IOU_75]),
    }


def _mean_precision(precision: np.ndarray) -> float | None:
    measured = precision[precision >= 0]  # pycocotools gives -1 for a class with no boxes
    return float(measured.mean()) if measured.size else None


def _credits(evaluation: COCOeval, labels: LabelMap) -> dict[str, Credits]:
    results = list(filter(None, evaluation.evalImgs))  # one for each image and class that has anything
    if not results:
        return {}
    position_of = {class_id: position for position, class_id in enumerate(labels)}
    images = [result["image_id"] for result in results]
    classes = [position_of[result["category_id"]] for result in results]
    true_counts = [np.count_nonzero(result["gtIgnore"] == 0) for result in results]
    truths = TrueItems(np.repeat(images, true_counts), np.repeat(classes, true_counts))

    found_counts = [len(result["dtScores"]) for result in results]
    found_images = np.repeat(images, found_counts)
    found_classes = np.repeat(classes, found_counts)
    scores = np.concatenate([result["dtScores"] for result in results])
    # These two have a row for each IoU threshold.
    matched = np.hstack([result["dtMatches"] for result in results]) > 0
    ignored = np.hstack([result["dtIgnore"] for result in results]).astype(bool)
    by_threshold = [
        precision_credits(truths, Matches(found_images, found_classes, scores, is_right, is_ignored), len(labels))
        for is_right, is_ignored in zip(matched, ignored, strict=True)
    ]
    return {"AP": Credits.mean(by_threshold), "AP50": by_threshold[IOU_50], "AP75": by_threshold[IOU_75]}


def best_thresholds(
    examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
) -> dict[int, float]:
    """The score that gives each class its best F1 at IoU 0.5. Rare classes take the one that is best for all."""
    outcomes = _outcomes_by_class(_evaluate(examples, predictions, labels, only_at_50=True), labels)
    counts = scored_counts(examples)
    all_outcomes = [outcome for class_outcomes in outcomes.values() for outcome in class_outcomes]
    shared = _best_f1_threshold(all_outcomes, counts.total(), fallback=FALLBACK_THRESHOLD)
    thresholds = dict.fromkeys(labels, shared)
    for class_id in labels:
        if counts[class_id] >= LEAST_BOXES_FOR_OWN_THRESHOLD:
            thresholds[class_id] = _best_f1_threshold(outcomes[class_id], counts[class_id], fallback=shared)
    return thresholds


def _best_f1_threshold(outcomes: list[_Outcome], true_boxes: int, fallback: float) -> float:
    if not any(outcome.is_right for outcome in outcomes):
        return fallback
    ranked = sorted(outcomes, key=lambda outcome: (outcome.score, outcome.is_right), reverse=True)
    hits = np.cumsum([outcome.is_right for outcome in ranked])
    kept = np.arange(1, len(ranked) + 1)
    f1 = 2 * hits / (kept + true_boxes)
    last_kept = int(f1.argmax())
    scores = [outcome.score for outcome in ranked] + [0.0]
    return round((scores[last_kept] + scores[last_kept + 1]) / 2, 4)  # midway to the first one left out


def _outcomes_by_class(evaluation: COCOeval, labels: LabelMap) -> dict[int, list[_Outcome]]:
    """Detections that matched an ignored box are left out."""
    outcomes: dict[int, list[_Outcome]] = {class_id: [] for class_id in labels}
    for result in filter(None, evaluation.evalImgs):  # one result for each image and class that has anything
        class_id = int(result["category_id"])
        detections = zip(result["dtScores"], result["dtMatches"][IOU_50], result["dtIgnore"][IOU_50], strict=True)
        for score, matched_id, ignored in detections:
            if not ignored:
                outcomes[class_id].append(_Outcome(score, matched_id > 0))
    return outcomes


def _evaluate(
    examples: Sequence[Example],
    predictions: Sequence[Prediction],
    labels: LabelMap,
    only_at_50: bool = False,
    areas: Sequence[tuple[float, float]] = (_ANY_SIZE,),
) -> COCOeval:
    truths = []
    detections = []
    for image_id, (example, prediction) in enumerate(zip(examples, predictions, strict=True)):
        for box in example.boxes:
            truth = _annotation(image_id, example, box.label, Corners.of(box))
            truth["iscrowd"] = int(box.crowd)
            if box.difficult:
                truth["area"] = _IGNORED_AREA
            truths.append(truth)
        for class_id, score, corners in prediction.detections():
            detections.append(_annotation(image_id, example, class_id, corners) | {"score": score})
    most_detections = max((len(prediction.boxes) for prediction in predictions), default=0)

    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        evaluation = COCOeval(_index(len(examples), labels, truths), _index(len(examples), labels, detections), "bbox")
        evaluation.params.areaRng = list(areas)
        evaluation.params.maxDets = [max(COCO_MAX_DETECTIONS, most_detections)]
        if only_at_50:
            evaluation.params.iouThrs = evaluation.params.iouThrs[[IOU_50]]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def _annotation(image_id: int, example: Example, class_id: int, corners: Corners) -> _Annotation:
    left = corners.xmin * example.width
    top = corners.ymin * example.height
    width = (corners.xmax - corners.xmin) * example.width
    height = (corners.ymax - corners.ymin) * example.height
    bbox = [round(value, 6) for value in (left, top, width, height)]  # so that an IoU of exactly 0.5 stays exact
    return {"image_id": image_id, "category_id": class_id, "bbox": bbox, "area": max(width * height, 0), "iscrowd": 0}


def _index(image_count: int, labels: LabelMap, annotations: list[_Annotation]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(image_count)],
        "categories": [{"id": class_id} for class_id in labels],
        # pycocotools reads an id of 0 as "no match".
        "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, start=1)],
    }
    coco.createIndex()
    return coco
