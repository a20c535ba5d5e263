"""Missing and loose boxes, from the detections of a detector that has not seen the image.

A detector's scores depend on how long it has trained, so they count only by how often such detections meet a label.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pycocotools import mask as coco
from scipy import optimize, special, stats

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.instances import Instances
from shardline.core.data.masks import Mask
from shardline.tools.data.audit.suspects import ERROR_RATE, Kind, Suspect

LEAST_DETECTION_SCORE = 0.05
SAME_OBJECT_IOU = 0.5  # between two detections of any classes, or a detection and a label
LEAST_LOOSE_IOU = 0.15  # a loose box is taken to have any IoU between these two with its object
MOST_LOOSE_IOU = 0.65
TAIL_FREEDOM = 4  # of the t distribution that the fit of sound boxes follows
LEAST_SPREAD = 0.3  # of the IoUs' logits
PENALTY = 0.05  # on the squared weights of the calibration
OVERLOOKED_TWICE = 0.25  # assumed: of the objects without a label, the share that are too hard for the detector too


@dataclass(frozen=True)
class _Detection:
    example: Example
    class_id: int
    score: float
    lead: float  # its score, as a share of the best in its image
    corners: tuple[float, ...]
    mask: Mask | None
    box: int | None  # the position of the label that it is the best detection of
    iou: float  # with that label: of their masks, if both have one
    explained: float  # from 0 to 1: how far the labels around it account for it

    @property
    def meets_label(self) -> bool:
        return self.box is not None


def box_suspects(dataset: Dataset, predictions: Mapping[str, Instances]) -> tuple[list[Suspect], float]:
    """The suspects, and the share of the labelled boxes that the detector found."""
    detections = [found for example in dataset.examples for found in _detections(example, predictions[example.name])]
    ious = np.array([detection.iou for detection in detections if detection.meets_label])
    empty_odds = _odds_of_objects_in_empty_images(dataset)
    if not len(ious):
        return _suspects_without_a_place(empty_odds), 0.0
    real = _chance_of_objects(detections)
    misfit = iter(_chance_of_loose_boxes(ious).tolist())
    suspects = []
    found = 0
    for detection, is_real in zip(detections, real.tolist(), strict=True):
        example = detection.example
        if detection.box is None:
            unlabelled = ERROR_RATE * is_real * (1 - detection.explained) ** 2
            score = unlabelled / (unlabelled + 1 - is_real)
            if odds := empty_odds.pop(example.name, 0):  # this is the best detection of an empty image
                odds *= OVERLOOKED_TWICE + (1 - OVERLOOKED_TWICE) * is_real
                score = max(score, odds / (odds + 1))
            name = dataset.labels[detection.class_id]
            suspects.append(
                Suspect(example.name, "missing_box", score, None, name, None, detection.corners, detection.mask)
            )
        else:
            name = dataset.labels[example.instances.classes[detection.box]]
            box = tuple(example.instances.corners[detection.box].tolist())
            score = is_real * next(misfit)
            kind: Kind = "loose_mask" if detection.mask else "loose_box"
            suspects.append(Suspect(example.name, kind, score, name, name, box, detection.corners, detection.mask))
            if detection.iou >= SAME_OBJECT_IOU:
                found += 1
    suspects += _suspects_without_a_place(empty_odds)
    return suspects, found / sum(len(example.scored_class_ids) for example in dataset.examples)


def _odds_of_objects_in_empty_images(dataset: Dataset) -> dict[str, float]:
    """By name, whatever the detector sees. The fewer images people have left empty, the likelier each is a mistake."""
    empty = [example for example in dataset.examples if not len(example.instances)]
    expected_mistakes = ERROR_RATE * (len(dataset.examples) - len(empty))
    odds = expected_mistakes / max(sum(not example.unchecked for example in empty), 1)
    return {example.name: min(odds, 1) for example in empty}  # it takes the detector to make one likely


def _suspects_without_a_place(empty_odds: Mapping[str, float]) -> list[Suspect]:
    """For the empty images in which the detector finds nothing either."""
    overlooked = {name: OVERLOOKED_TWICE * odds for name, odds in empty_odds.items()}
    return [Suspect(name, "missing_box", odds / (odds + 1), None, None) for name, odds in overlooked.items()]


def _detections(example: Example, prediction: Instances) -> list[_Detection]:
    """Best first, each takes the label that it fits best, unless a better one has it. Classes play no part in that."""
    assert prediction.scores is not None
    rows = _distinct(prediction.corners, prediction.scores)
    classes = example.instances.classes
    ignored = example.instances.ignored
    masks = example.instances.masks
    free = ~ignored
    detections = []
    for row in rows:
        corners = prediction.corners[row]
        class_id = int(prediction.classes[row])
        ious, nested = _overlaps(corners, example.instances.corners)
        # A part of an object, or a group of them, is no missing box. Another class may well lie inside a box.
        explained = np.where((classes == class_id) | ignored, nested, ious / SAME_OBJECT_IOU).max(initial=0)
        box = None
        least_ious = np.where(classes == class_id, LEAST_LOOSE_IOU, SAME_OBJECT_IOU)
        if len(ious) and free[ious.argmax()] and ious.max() >= least_ious[ious.argmax()]:
            box = int(ious.argmax())
            free[box] = False
        iou = float(ious.max(initial=0))
        mask = None if prediction.masks is None else prediction.masks[row]
        if box is not None and mask and masks is not None and masks[box]:
            size = example.height, example.width
            iou = coco.iou([mask.run_lengths(size)], [masks[box].run_lengths(size)], [False]).item()
        detection = _Detection(
            example=example,
            class_id=class_id,
            score=float(prediction.scores[row]),
            lead=float(prediction.scores[row] / prediction.scores[rows[0]]),
            corners=tuple(corners.tolist()),
            mask=mask,
            box=box,
            iou=iou,
            explained=min(float(explained), 1),
        )
        detections.append(detection)
    return detections


def _distinct(boxes: np.ndarray, scores: np.ndarray) -> list[int]:
    """The rows with one detection for each object, whatever its class."""
    rows: list[int] = []
    for row in np.flatnonzero(scores >= LEAST_DETECTION_SCORE).tolist():
        ious, _ = _overlaps(boxes[row], boxes[rows])
        if ious.max(initial=0) < SAME_OBJECT_IOU:
            rows.append(row)
    return rows


def _overlaps(box: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With each of the others: the IoU, and the share of the smaller box that lies in the larger."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(min=0).prod(axis=1)
    area = max((box[2:] - box[:2]).prod(), 1e-12)
    areas = (others[:, 2:] - others[:, :2]).prod(axis=1).clip(min=1e-12)
    return shared / (area + areas - shared), shared / np.minimum(area, areas)


def _chance_of_objects(detections: list[_Detection]) -> np.ndarray:
    """Logistic regression on whether a detection meets a label, which allows for labels that are missing."""
    scores = special.logit(np.clip([detection.score for detection in detections], 1e-4, 1 - 1e-4))
    leads = np.log([detection.lead for detection in detections])
    inputs = np.column_stack([np.ones(len(detections)), scores, leads])
    met = np.array([detection.meets_label for detection in detections])
    # A second detection of a labelled object says nothing about those that stand alone.
    counts = np.where(met, 1, [1 - detection.explained for detection in detections])
    # Nor does one in an image that nobody has labelled.
    counts[[detection.example.unchecked and not len(detection.example.instances) for detection in detections]] = 0

    def loss(weights: np.ndarray) -> float:
        meeting = (1 - ERROR_RATE) * special.expit(inputs @ weights)
        return float(-counts @ np.log(np.where(met, meeting, 1 - meeting) + 1e-12) + PENALTY * weights @ weights)

    fitted = optimize.minimize(loss, np.array([0.0, 1.0, 0.0]), bounds=[(None, None), (0, None), (0, None)])
    return special.expit(inputs @ fitted.x).clip(max=1 - 1e-9)


def _chance_of_loose_boxes(ious: np.ndarray) -> np.ndarray:
    """From how much worse a box fits its detection than the set's boxes usually do."""
    ious = ious.clip(1e-3, 1 - 1e-3)
    logits = special.logit(ious)
    usual = np.median(logits)
    spread = max(stats.median_abs_deviation(logits, scale="normal"), LEAST_SPREAD)
    sound = (1 - ERROR_RATE) * stats.t.pdf(logits, TAIL_FREEDOM, usual, spread) / (ious * (1 - ious))
    loose = ERROR_RATE / (MOST_LOOSE_IOU - LEAST_LOOSE_IOU)
    return np.where((ious <= MOST_LOOSE_IOU) & (logits < usual), loose / (loose + sound), 0)
