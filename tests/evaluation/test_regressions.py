"""How often the gate is right about generated models."""

import numpy as np
import pytest
from assessed import classified, compared, detected
from simulated_models import CLASS_HALVED, EQUAL, Loss, Trial, overall_loss, refusal_rates, small_split_rates

from shardline.core.settings.schema import GateSettings
from shardline.tasks import TASKS

TASK_NAMES = ["classification", "detection"]

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize(("class_count", "trials"), [(10, 100), (100, 40), (1000, 20)])
def test_equal_models_pass_and_worse_ones_do_not(task, class_count, trials):
    losses = [EQUAL, CLASS_HALVED, overall_loss(0.08)]
    equal, class_halved, worse_overall = refusal_rates(task, class_count, losses, trials)
    assert equal <= 0.05
    assert class_halved >= 0.95
    assert worse_overall >= 0.95


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("frames", [1, 20])
def test_the_same_holds_for_a_plain_loss_on_a_small_split(task, frames):
    equal, plainly_worse = refusal_rates(task, 2, [EQUAL, overall_loss(0.4)], trials=60, items=20, frames=frames)
    assert equal <= 0.05
    assert plainly_worse >= 0.95


@pytest.mark.parametrize(
    ("images", "boxes_in_an_image", "class_count"), [(35, 1, 1), (40, 1, 3), (30, 3, 10), (30, 12, 3)]
)
def test_30_to_40_images_tell_a_loss_of_ap_from_an_equal_detector(images, boxes_in_an_image, class_count):
    equal, looser_boxes, missed_objects = small_split_rates(images, boxes_in_an_image, class_count, trials=200)
    assert equal <= 0.1
    assert looser_boxes >= 0.9
    assert missed_objects >= 0.9


@pytest.mark.parametrize("task", TASK_NAMES)
def test_a_drop_past_the_tolerance_is_a_loss_just_where_its_interval_is_below_zero(task):
    seen = set()
    for seed in range(60):
        trial = Trial(task, 4, seed, items=20 + 4 * seed)
        loss = Loss(missed=0.02, missed_of_first_class=seed % 5 / 5, looser=0.01)
        for row in trial.differences(trial.candidate_answers(loss)):
            for change in row.by_metric("").values():
                is_loss = change.drop > row.tolerance + 1e-9 and change.interval[1] < 0
                assert is_loss == (change.outcome == "loss")
                assert not (is_loss and row.passed)
                seen.add((row.label is None, change.outcome))
    assert seen >= {(True, "loss"), (True, "chance"), (False, "loss"), (False, "chance")}


def as_classified(trial, is_right):
    classes = trial.truths.classes
    return [classified(true_id, true_id if right else 3) for true_id, right in zip(classes, is_right, strict=True)]


def as_detected(trial, matches):
    """An image's true boxes lie in a row at its top, and its false alarms below them."""
    cases = []
    for image in range(trial.image_count):
        true_ids = trial.truths.classes[trial.truths.images == image].tolist()
        truths = [((0, 0.2 * place, 0.1, 0.2 * place + 0.1), class_id) for place, class_id in enumerate(true_ids)]
        unmatched = list(truths)
        answers = []
        for row in np.flatnonzero(matches.images == image):
            answer = ((0.5, 0.5, 0.6, 0.6), matches.classes[row])
            if matches.ious[row]:
                truth = next(truth for truth in unmatched if truth[1] == matches.classes[row])
                unmatched.remove(truth)
                (top, left, bottom, right), class_id = truth
                answer = ((top, left, bottom * matches.ious[row], right), class_id)
            answers.append((*answer, matches.scores[row]))
        cases.append(detected(truths, answers))
    return cases


@pytest.mark.parametrize(("task", "as_cases"), [("classification", as_classified), ("detection", as_detected)])
@pytest.mark.parametrize("loss", [EQUAL, CLASS_HALVED, Loss(missed=0.1, looser=0.05)])
def test_a_trial_ends_as_it_does_from_whole_examples_and_predictions(task, as_cases, loss):
    trial = Trial(task, class_count=3, seed=0)
    answers = trial.candidate_answers(loss)
    examples, candidate = zip(*as_cases(trial, answers), strict=True)
    _, published = zip(*as_cases(trial, trial.published_answers), strict=True)
    rows = compared(TASKS[task], examples, candidate, published, {0: "0", 1: "1", 2: "2"}, GateSettings())
    for row, simulated in zip(rows, trial.differences(answers), strict=True):
        for change, expected in zip(row.by_metric("").values(), simulated.by_metric("").values(), strict=True):
            assert change.outcome == expected.outcome
            assert (change.published, *change.interval) == pytest.approx((expected.published, *expected.interval))
