"""The score from which on a detection is worth reporting."""

from collections.abc import Sequence

import numpy as np

from shardline.tasks.detection.matching import ANY_SIZE, CONDITION_BITS, ClassMatches

LEAST_BOXES_FOR_OWN_THRESHOLD = 10
FALLBACK_THRESHOLD = 0.5
_AT_IOU_50 = CONDITION_BITS[ANY_SIZE][0]


def best_thresholds(classes: Sequence[ClassMatches]) -> list[float]:
    """The score that gives each class its best F1 at IoU 0.5. Rare classes take the one that is best for all."""
    shared = _best_f1_threshold(classes, fallback=FALLBACK_THRESHOLD)
    thresholds = []
    for of_class in classes:
        is_rare = len(of_class.truths) < LEAST_BOXES_FOR_OWN_THRESHOLD
        thresholds.append(shared if is_rare else _best_f1_threshold([of_class], fallback=shared))
    return thresholds


def _best_f1_threshold(classes: Sequence[ClassMatches], fallback: float) -> float:
    hits = np.sort(np.concatenate([_hit_scores(of_class) for of_class in classes]))[::-1]
    if not len(hits):
        return fallback
    # F1 peaks only right after a hit, so each hit is tried as the last detection that is kept.
    hits_kept = np.arange(1, len(hits) + 1)
    kept = hits_kept.copy()
    for of_class in classes:
        kept += np.searchsorted(-_false_alarm_scores(of_class), -hits)  # those that score higher than the hit
    true_boxes = sum(len(of_class.truths) for of_class in classes)
    last_kept = np.argmax(2 * hits_kept / (kept + true_boxes))

    lowest_kept = float(hits[last_kept])
    first_left_out = float(hits[last_kept + 1 :].max(initial=0))
    for of_class in classes:
        false_alarms = _false_alarm_scores(of_class)
        first_left_out = float(false_alarms.max(where=false_alarms <= lowest_kept, initial=first_left_out))
    return round((lowest_kept + first_left_out) / 2, 4)


def _hit_scores(of_class: ClassMatches) -> np.ndarray:
    return of_class.matches["score"][(of_class.matches["right"] & _AT_IOU_50) > 0]


def _false_alarm_scores(of_class: ClassMatches) -> np.ndarray:
    """Highest first."""
    _, detections, matches = of_class
    wrong_under = matches["counted"] & ~matches["right"]
    is_false_alarm = ~detections["is_matched"]
    is_false_alarm[detections["is_matched"]] = (wrong_under & _AT_IOU_50) > 0
    return detections["score"][is_false_alarm]
