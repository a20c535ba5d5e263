"""Pairs of generated models whose true quality is known, for measuring how often the gate is right.

Each model is right on 90% of the boxes or images. Two equal ones differ on some, half of them each way, and in how
tight each box is. A trial starts from which boxes were found and at what IoU, since matching 50,000 boxes would take
far longer than the gate does. Run this file for the tables in docs/performance.md.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from shardline.core.data.dataset import Example
from shardline.core.data.sources import Source
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.comparison import differences
from shardline.tasks import TASKS
from shardline.tasks.classification.task import accuracy_contributions
from shardline.tasks.detection.precision import Ranking, precision_contributions
from shardline.tasks.detection.scoring import METRICS

QUALITY = 0.9
FALSE_ALARMS_PER_BOX = 0.1  # of a detector; half of them are the same in both models
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)[:, np.newaxis]
IOU_NOISE = 0.035  # of each model, around the IoU that the box allows
# With this, the AP of two equal detectors differs as much as that of two seeds does on the raccoon photos.
DISAGREEMENT_OF_SEEDS = 0.02


class TrueItems(NamedTuple):
    """Parallel arrays with an entry for each true box or image."""

    images: np.ndarray
    classes: np.ndarray


class Detected(NamedTuple):
    """Parallel arrays that say how each detection fared."""

    images: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    ious: np.ndarray  # 0 for a false alarm


class Loss(NamedTuple):
    """How a candidate is worse."""

    missed: float = 0  # the share of the right answers that it loses
    missed_of_first_class: float = 0
    looser: float = 0  # the IoU that each box loses


EQUAL = Loss()
CLASS_HALVED = Loss(missed_of_first_class=0.5)


class Trial:
    """An eval split with `items` true boxes or images, evenly of each class, and a published model's results on it."""

    def __init__(self, task, class_count, seed, items=None, boxes_in_an_image=5, frames=1, disagreement=0.06):
        """With `frames`, each image is repeated that often, and the copies form a scene."""
        self.task = task
        self.class_count = class_count
        self.rng = np.random.default_rng([class_count, seed])
        size = items or 50 * class_count
        classes = self.rng.permutation(np.arange(size) % class_count)
        self.truths = TrueItems(np.arange(size) // (boxes_in_an_image if task == "detection" else 1), classes)
        self.image_count = self.truths.images[-1] + 1
        self.frames = frames

        luck = self.rng.random(size)
        self.equal_is_right = (luck >= disagreement / 2) & (luck < QUALITY + disagreement / 2)
        self.ease = self.rng.normal(1, 1, size)
        self.ious = self.rng.normal(0.82, 0.08, size)
        self.shared_false_alarms = self._false_alarms()
        self.published_answers = self._answers(luck < QUALITY)
        self.published = self.contributions(self.published_answers)

    def candidate_answers(self, loss=EQUAL):
        missed = loss.missed + loss.missed_of_first_class * (self.truths.classes == 0)
        return self._answers(self.equal_is_right & (self.rng.random(len(missed)) >= missed), loss.looser)

    def differences(self, answers):
        """What the gate makes of a candidate with these answers."""
        image = Example("", Source(""), "", 1, 1, "eval")
        examples = [image._replace(scene=1 + scene) for scene in range(self.image_count)] * self.frames
        labels = {class_id: str(class_id) for class_id in range(self.class_count)}
        return differences(
            TASKS[self.task], examples, self.contributions(answers), self.published, labels, GateSettings()
        )

    def contributions(self, answers):
        truths = TrueItems(self._in_all_frames(self.truths.images), np.tile(self.truths.classes, self.frames))
        if self.task == "classification":
            return {"accuracy": accuracy_contributions(*truths, np.tile(answers, self.frames), self.class_count)}
        repeated = [np.tile(column, self.frames) for column in answers[1:]]
        rankings = self._rankings(truths, Detected(self._in_all_frames(answers.images), *repeated))
        metrics = {name: METRICS[name] for name in TASKS[self.task].shown_metrics}
        return precision_contributions(rankings, metrics, self.frames * self.image_count)

    def _false_alarms(self):
        count = round(len(self.ease) * FALSE_ALARMS_PER_BOX / 2)
        images = self.rng.integers(self.image_count, size=count)
        classes = self.rng.integers(self.class_count, size=count)
        return images, classes, self.rng.normal(-0.5, 1, count), np.zeros(count)

    def _answers(self, is_right, looser=0):
        """A classifier's are whether each image is right. A detector's are its matches, with the hits first."""
        if self.task == "classification":
            return is_right
        ious = (self.ious + self.rng.normal(-looser, IOU_NOISE, len(self.ious))).clip(0.51, 0.99)
        hits = [column[is_right] for column in (*self.truths, self.ease, ious)]
        columns = zip(hits, self.shared_false_alarms, self._false_alarms(), strict=True)
        images, classes, scores, ious = map(np.concatenate, columns)
        return Detected(images, classes, scores + self.rng.normal(0, 0.3, len(scores)), ious)

    def _rankings(self, truths, matches):
        order = np.lexsort((-matches.scores, matches.classes))
        by_class = np.split(order, matches.classes[order].searchsorted(np.arange(1, self.class_count)))
        true_images = np.split(truths.images[truths.classes.argsort()], np.bincount(truths.classes).cumsum()[:-1])
        for class_images, rows in zip(true_images, by_class, strict=True):
            ious = matches.ious[rows]
            is_right = ious[ious > 0] >= IOU_THRESHOLDS
            yield Ranking(class_images, matches.images[rows], ious > 0, is_right, np.ones_like(is_right))

    def _in_all_frames(self, images):
        return np.concatenate([images + frame * self.image_count for frame in range(self.frames)])


def overall_loss(drop):
    """Of accuracy or AP50."""
    return Loss(missed=drop / QUALITY)


@cache
def loss_of_ap(drop, kind, boxes_of_a_class):
    """The loss of this kind that lowers AP by `drop`, on average over many eval splits."""

    def shortfall(size):
        trial = Trial("detection", 5000 // boxes_of_a_class, seed=0, items=5000, disagreement=0)
        candidate = trial.contributions(trial.candidate_answers(Loss(**{kind: size})))
        return trial.published["AP"].overall - candidate["AP"].overall - drop

    return Loss(**{kind: brentq(shortfall, 0, 0.3, xtol=3e-4)})


def refusal_rates(task, class_count, losses, trials, **split):
    """For each of `losses`, the share of the trials in which the gate refuses the candidate."""
    refusals = []
    for seed in range(trials):
        trial = Trial(task, class_count, seed, **split)
        verdicts = [trial.differences(trial.candidate_answers(loss)) for loss in losses]
        refusals.append([not all(row.passed for row in rows) for rows in verdicts])
    return np.mean(refusals, axis=0).tolist()


def small_split_rates(images, boxes_in_an_image, class_count, trials, disagreement=DISAGREEMENT_OF_SEEDS):
    """For an equal detector, and for ones that have lost 0.08 AP by looser boxes and by missed objects."""
    boxes = images * boxes_in_an_image
    losses = [EQUAL, *(loss_of_ap(0.08, kind, boxes // class_count) for kind in ("looser", "missed"))]
    split = {"items": boxes, "boxes_in_an_image": boxes_in_an_image, "disagreement": disagreement}
    return refusal_rates("detection", class_count, losses, trials, **split)


if __name__ == "__main__":
    for task in ("classification", "detection"):
        for class_count in (10, 100, 1000):
            losses = [EQUAL, CLASS_HALVED, overall_loss(0.08)]
            print(task, class_count, refusal_rates(task, class_count, losses, trials=100))
    for boxes_in_an_image, class_count in [(1, 1), (1, 3), (1, 10), (3, 1), (3, 10), (12, 3), (12, 30)]:
        rates = {images: small_split_rates(images, boxes_in_an_image, class_count, 500) for images in (30, 40)}
        print(boxes_in_an_image, "boxes in an image,", class_count, "classes:", rates)
