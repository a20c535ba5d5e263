"""How near a model came to answering otherwise. `suggest` ranks by it, and the server counts and captures by it."""

import numpy as np

from shardline.core.data.instances import Instances
from shardline.models.card import ModelCard
from shardline.tasks import TASKS
from shardline.tasks.detection.thresholds import FALLBACK_THRESHOLD

UNCERTAIN_ABOVE = 0.75  # two classes within 0.25 of each other, or a label within 0.125 of a threshold of 0.5


def uncertainty(card: ModelCard, prediction: Instances) -> float:
    """From 0 to 1, where the answer is a toss-up. `prediction` is the whole one, before any threshold.

    For one class an image, it is 1 less the margin between the two best. Otherwise a score's doubt is 1 at its class's
    threshold, and falls evenly to 0 at either end. The most doubtful label decides. Among many objects one is nearly
    always in doubt, so there it is the mean of the most doubtful boxes, as many as there are answers. That is
    squared, since a detector's scores seldom come near 1.
    """
    task = TASKS[card.spec.task]
    scores = np.asarray(prediction.scores, float)
    if task.names_one_class:
        second, best = np.sort(np.append(scores, 0))[-2:]
        return float(1 - (best - second))
    thresholds = np.array([card.thresholds.get(each, FALLBACK_THRESHOLD) for each in prediction.classes.tolist()])
    is_answer = scores >= thresholds
    doubts = 1 - np.abs(scores - thresholds) / np.where(is_answer, 1 - thresholds, thresholds).clip(min=1e-9)
    doubts = doubts[np.isin(prediction.classes, list(card.spec.labels))]  # the other ids are gaps in the label map
    if not task.has_boxes:
        return float(doubts.max())
    count = max(int(is_answer.sum()), 1)
    return float(np.sort(doubts)[-count:].sum() / count) ** 2


def is_uncertain(card: ModelCard, prediction: Instances) -> bool:
    return uncertainty(card, prediction) > UNCERTAIN_ABOVE
