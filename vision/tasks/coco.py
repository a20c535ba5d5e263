"""Average precision, from pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from shardline.core.data.dataset import Example, scored_counts
from shardline.core.data.label_map import LabelMap
from shardline.vision.tasks.scores import Figures, Prediction, Resampler, Scores

IOU_75 = 5  # its place among the thresholds 0.50, 0.55, … 0.95
LEAST_BOXES_FOR_OWN_THRESHOLD = 10
FALLBACK_THRESHOLD = 0.5


def detections(prediction: Prediction) -> list[tuple[list[float], float, int]]:
    """Corners, score and class id of each detection, best first."""
    count = int(prediction["num_detections"])
    columns = (prediction[f"detection_{name}"][:count].tolist() for name in ("boxes", "scores", "classes"))
    return list(zip(*columns, strict=True))


def _index(images: int, labels: LabelMap, annotations: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(images)],
        "categories": [{"id": class_id} for class_id in labels],
        # pycocotools reads an id of 0 as "no match".
        "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


def _evaluate(
    examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap, only_at_50: bool = False
) -> COCOeval:
    truths, guesses = [], []
    for number, (example, prediction) in enumerate(zip(examples, predictions, strict=True)):

        def entry(corners: Sequence[float], class_id: int, n: int = number, e: Example = example) -> dict[str, Any]:
            top, left, bottom, right = corners[:4]
            bbox = [left * e.width, top * e.height, (right - left) * e.width, (bottom - top) * e.height]
            bbox = [round(value, 6) for value in bbox]  # so that an overlap of exactly 0.5 stays one
            return {"image_id": n, "category_id": class_id, "bbox": bbox, "area": 1, "iscrowd": 0}

        for box in example.boxes:
            # An area outside the range makes pycocotools ignore a box without matching it as loosely as a crowd.
            truths.append(entry(box, box.label) | {"iscrowd": int(box.crowd), "area": -1 if box.difficult else 1})
        guesses += [entry(corners, label) | {"score": score} for corners, score, label in detections(prediction)]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_index(len(examples), labels, truths), _index(len(examples), labels, guesses), "bbox")
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 2]], ["all"]
        evaluation.params.maxDets = [max([100, *(int(prediction["num_detections"]) for prediction in predictions)])]
        evaluation.params.iouThrs = evaluation.params.iouThrs[: 1 if only_at_50 else None]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def _figures(precision: np.ndarray) -> Figures:
    """From precision by IoU threshold, recall and class, which is -1 for a class with no boxes."""
    parts = {"AP": precision, "AP50": precision[0], "AP75": precision[IOU_75]}
    return {name: float(part[part >= 0].mean()) if (part >= 0).any() else None for name, part in parts.items()}


def average_precision(examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Scores:
    precision = _evaluate(examples, predictions, labels).eval["precision"][..., 0, 0]
    columns, counts, overall = (
        dict(zip(sorted(labels), range(len(labels)), strict=True)),
        scored_counts(examples),
        _figures(precision),
    )
    return Scores(
        overall=overall,
        per_class={class_id: _figures(precision[..., columns[class_id]]) for class_id in labels},
        counts={class_id: counts[class_id] for class_id in labels},
        rank=((overall["AP"] or 0) + (overall["AP50"] or 0)) / 2,
        curves={class_id: precision[0, :, columns[class_id]].tolist() for class_id in labels if counts[class_id]},
    )


def resampler(examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Resampler:
    """AP50 from pycocotools' matches, which no resampling changes. Each image drawn once gives the usual figure."""
    evaluation = _evaluate(examples, predictions, labels, only_at_50=True)
    found: dict[int, list[tuple[float, int, bool]]] = {class_id: [] for class_id in labels}
    truths = {class_id: np.zeros(len(examples)) for class_id in labels}
    for result in filter(None, evaluation.evalImgs):
        class_id, image = int(result["category_id"]), int(result["image_id"])
        truths[class_id][image] = np.count_nonzero(result["gtIgnore"] == 0)
        found[class_id] += [(score, image, right) for score, right in _outcomes(result)]
    ranked = {
        i: np.array(sorted(rows, key=lambda row: -row[0])).reshape(-1, 3).astype(int) for i, rows in found.items()
    }

    def of_class(class_id: int, draws: np.ndarray) -> float:
        if not (boxes := truths[class_id] @ draws):
            return np.nan
        _, images, right = ranked[class_id].T
        hits, guesses = np.cumsum(draws[images] * right), np.cumsum(draws[images])
        precision = np.maximum.accumulate((hits / np.maximum(guesses, 1))[::-1])[::-1]
        return float(np.append(precision, 0)[np.searchsorted(hits / boxes, evaluation.params.recThrs)].mean())

    def figures(draws: np.ndarray) -> np.ndarray:
        classes = np.array([of_class(class_id, draws) for class_id in labels])
        return np.append(np.nan if np.isnan(classes).all() else np.nanmean(classes), classes)

    return figures


def _outcomes(result: dict[str, Any]) -> list[tuple[float, bool]]:
    """For one image and class: the score of each detection that counts, and whether it is right at IoU 0.5."""
    rows = zip(result["dtScores"], result["dtMatches"][0], result["dtIgnore"][0], strict=True)
    return [(score, match > 0) for score, match, ignored in rows if not ignored]


def best_thresholds(
    examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
) -> dict[int, float]:
    """The score that gives each class its best F1 at IoU 0.5. Rare classes take the one that is best for all."""
    outcomes: dict[int, list[tuple[float, bool]]] = {class_id: [] for class_id in labels}
    for result in filter(None, _evaluate(examples, predictions, labels, only_at_50=True).evalImgs):
        outcomes[int(result["category_id"])] += _outcomes(result)
    counts = scored_counts(examples)
    shared = _best_cut([row for rows in outcomes.values() for row in rows], counts.total(), FALLBACK_THRESHOLD)
    return {
        class_id: _best_cut(rows, counts[class_id], shared)
        if counts[class_id] >= LEAST_BOXES_FOR_OWN_THRESHOLD
        else shared
        for class_id, rows in outcomes.items()
    }


def _best_cut(outcomes: list[tuple[float, bool]], truths: int, fallback: float) -> float:
    if not any(right for _, right in outcomes):
        return fallback
    scores, right = np.array(sorted(outcomes, reverse=True), np.float64).T
    last = int(np.argmax(right.cumsum() / (np.arange(1, len(scores) + 1) + truths)))
    return round(float(np.append(scores, 0)[last : last + 2].mean()), 4)  # midway to the first one left out
