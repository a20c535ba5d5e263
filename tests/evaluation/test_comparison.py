import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.dataset import Box, Example
from shardline.core.data.sources import Source
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.comparison import differences
from shardline.vision.tasks import TASKS

LABELS = {1: "cat", 2: "dog", 3: "owl"}


def image(boxes=(), label=None):
    return Example("image", Source(""), "", 100, 100, "eval", tuple(boxes), label)


def random_case(task, dice):
    if task == "classification":
        return image(label=int(dice.integers(1, 4))), {"probabilities": np.append(0, dice.random(3))}
    starts = dice.uniform(0, 0.6, (dice.integers(4), 2))
    corners, classes = np.hstack([starts, starts + 0.3]), dice.integers(1, 4, len(starts))
    boxes = [Box(*box, int(i), difficult=dice.random() < 0.2) for box, i in zip(corners, classes, strict=True)]
    guesses = np.vstack([corners, corners]) + dice.normal(0, 0.05, (2 * len(corners), 4))
    return image(boxes), {
        "detection_boxes": guesses,
        "detection_classes": np.tile(classes, 2),
        "detection_scores": -np.sort(-dice.random(len(guesses))),
        "num_detections": np.array(len(guesses)),
    }


@pytest.mark.parametrize("name", ["detection", "classification"])
@given(seed=st.integers(0, 10_000))
def test_a_resample_scores_as_those_images_would_if_listed(name, seed):
    task, dice = TASKS[name], np.random.default_rng(seed)
    examples, predictions = zip(*(random_case(name, dice) for _ in range(12)), strict=True)
    drawn = dice.integers(12, size=12)
    scores = task.score([examples[i] for i in drawn], [predictions[i] for i in drawn], LABELS)
    expected = [scores.overall[task.metric], *(scores.per_class[i][task.class_metric] for i in LABELS)]
    figures = task.resampler(examples, predictions, LABELS)(np.bincount(drawn, minlength=12))
    np.testing.assert_allclose(figures, np.array(expected, float), atol=1e-9)


def compare(counts, our_misses, their_misses, labels=LABELS, **gate):
    examples = [image(label=label) for label, count in counts.items() for _ in range(count)]

    def answers(misses):
        said = [0 if n < misses.get(label, 0) else label for label, count in counts.items() for n in range(count)]
        return [{"probabilities": np.eye(4)[label]} for label in said]

    task, settings = TASKS["classification"], GateSettings(**gate)
    rows = differences(task, examples, answers(our_misses), answers(their_misses), labels, settings)
    return {row.label: row for row in rows}


def test_a_class_that_collapses_is_caught_behind_a_better_total_unless_it_is_rare():
    rows = compare({1: 100, 2: 20, 3: 19}, {2: 5, 3: 5}, {1: 30})
    assert {label: row.passed for label, row in rows.items()} == {None: True, "cat": True, "dog": False, "owl": True}
    assert (rows["dog"].candidate, rows["dog"].published, rows["owl"].tolerance) == (0.75, 1, None)


@pytest.mark.parametrize(("misses", "passed"), [(2, True), (3, False)])
def test_a_drop_of_just_the_tolerance_passes(misses, passed):
    assert compare({1: 100}, {1: misses}, {}, tolerance=0.02)[None].passed == passed


def test_the_interval_is_paired_and_as_wide_as_theory_says():
    assert compare({1: 400}, {1: 100}, {1: 100})[None].interval == (0, 0)
    reach = 1.96 * (0.1 * 0.9 / 400) ** 0.5
    assert compare({1: 400}, {1: 60}, {1: 100})[None].interval == pytest.approx((0.1 - reach, 0.1 + reach), abs=0.005)


def test_a_class_that_only_the_candidate_knows_hides_no_loss():
    rows = compare({1: 50, 2: 50}, {1: 5}, {2: 50}, labels={1: "cat"})
    assert (rows[None].count, rows[None].candidate, rows[None].passed) == (50, 0.9, False)


def test_with_nothing_to_compare_on_only_a_tolerance_of_1_passes():
    assert [compare({}, {}, {}, tolerance=tolerance)[None].passed for tolerance in (0.5, 1)] == [False, True]
