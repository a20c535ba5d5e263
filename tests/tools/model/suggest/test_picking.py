"""Which candidates come first, and why."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
from labelled_data import sample_image
from wary_finder import WaryFinder

from shardline.core.data.instances import Appearance, Instances
from shardline.dataset.checks.thumbnails import make_thumbnail
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities
from shardline.tools.model.suggest.picking import LEAST_KEPT, Candidate, judge, pick

LABELS = {1: "cat", 2: "dog", 3: "fox"}
THUMBNAIL = make_thumbnail(sample_image(0))


def card_of(task):
    return WaryFinder(task=task, labels=LABELS).card.model_copy(update={"class_counts": {1: 100, 2: 60, 3: 10}})


def judged(task, scores, novelty=0.0):
    card = card_of(task)
    prediction = from_probabilities(np.array([0, *scores]))
    if card.spec.has_boxes:
        prediction = Instances(np.array(list(LABELS)), np.tile([0, 0, 1.0, 1.0], (3, 1)), np.array(scores))
    return judge(None, card, replace(prediction, appearance=Appearance(novelty)), THUMBNAIL)


@pytest.mark.parametrize("task", ["classification", "multilabel", "detection", "segmentation"])
def test_doubt_novelty_and_a_rare_class_each_add_worth_and_are_given_as_the_reason(task):
    sure = judged(task, [0.99, 0.01, 0])
    unsure = judged(task, [0.38, 0.41, 0.21])
    unfamiliar = judged(task, [0.99, 0.01, 0], novelty=0.3)
    rare = judged(task, [0, 0.01, 0.99])
    assert sure.worth < min(rare.worth, unfamiliar.worth, unsure.worth)
    closest = "about 'dog' 0.41, whose threshold is 0.40"
    reasons = [
        "for variety: the model has little doubt",
        "unsure between 'dog' 0.41 and 'cat' 0.38" if task == "classification" else f"unsure {closest}",
        "unlike the training images",
        "may show the rare class 'fox'",
    ]
    if TASKS[task].has_boxes:
        added = [f"may add 1 box of '{label}'" for label in ("cat", "dog", "cat", "fox")]
        reasons = [added[0], *map("; ".join, zip(reasons[1:], added[1:], strict=True))]
    assert [candidate.reason for candidate in (sure, unsure, unfamiliar, rare)] == reasons


def test_at_equal_doubt_more_boxes_and_those_of_a_smaller_class_are_worth_more():
    def of(*class_ids):
        boxes = np.tile([0, 0, 1.0, 1.0], (len(class_ids), 1))
        return judge(
            None, card_of("detection"), Instances(np.array(class_ids), boxes, np.full(len(boxes), 0.6)), THUMBNAIL
        )

    assert of(1).worth < of(2).worth < of(1, 1).worth < of(1, 2, 2).worth
    assert of(1, 1, 1, 2, 2).reason.endswith("may add 2 boxes of 'dog'")


def candidate(name, worth, scene, seed):
    """Those of one scene are alike to the model. Only those of one seed are copies."""
    rng = np.random.default_rng(seed)
    embedding = np.eye(16)[scene] + rng.normal(0, 0.02, 16)
    return Candidate(name, worth, "", embedding / np.linalg.norm(embedding), rng.integers(0, 256, 432, np.uint8))


def test_another_scene_goes_before_more_of_the_same_and_a_copy_never_comes():
    rows = [("alike", 0.9, 0, 1), ("best", 1, 0, 0), ("copy", 0.99, 0, 0), ("other", 0.3, 1, 2), ("dull", 0.1, 2, 3)]
    assert [one.item for one in pick((candidate(*row) for row in rows), 5)] == ["best", "other", "dull", "alike"]
    assert pick([], 5) == []


def test_a_long_run_of_one_scene_neither_fills_the_memory_nor_crowds_out_the_others():
    alive = weakref.WeakValueDictionary()
    most_alive = 0

    def candidates():
        nonlocal most_alive
        for number in range(8 * LEAST_KEPT):
            scene = {0: 1, 1700: 2, 8 * LEAST_KEPT - 1: 3}.get(number, 0)
            one = candidate(scene, 0.3 if scene else 1, scene, number)
            alive[number] = one.embedding
            most_alive = max(most_alive, len(alive))
            yield one

    assert sorted(one.item for one in pick(candidates(), 4)) == [0, 1, 2, 3]
    assert most_alive <= 3 * LEAST_KEPT
