import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.dataset import Box, Example
from shardline.core.data.sources import Source
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.comparison import differences
from shardline.vision.tasks import TASKS
from shardline.vision.tasks.prediction import Prediction

LABELS = {1: "cat", 2: "dog", 3: "owl"}


def image(boxes=(), label=None):
    return Example("image", Source(""), "", 100, 100, "eval", tuple(boxes), label)


def random_classification(rng):
    """An example and a prediction. No class has the id 0."""
    example = image(label=int(rng.integers(1, 4)))
    return example, Prediction.from_probabilities(np.append(0, rng.random(3)))


def random_detection(rng):
    """An example with up to three boxes, and a prediction with two inexact detections of each."""
    count = rng.integers(4)
    top_left = rng.uniform(0, 0.6, (count, 2))
    corners = np.hstack([top_left, top_left + 0.3])
    class_ids = rng.integers(1, 4, count)
    boxes = [
        Box(*box, int(class_id), difficult=rng.random() < 0.2) for box, class_id in zip(corners, class_ids, strict=True)
    ]
    detected = np.vstack([corners, corners]) + rng.normal(0, 0.05, (2 * count, 4))
    scores = np.sort(rng.random(2 * count))[::-1]
    return image(boxes), Prediction(np.tile(class_ids, 2), scores, detected)


RANDOM_CASE = {"detection": random_detection, "classification": random_classification}


@pytest.mark.parametrize("name", RANDOM_CASE)
@given(seed=st.integers(0, 10_000))
def test_a_resample_scores_as_those_images_would_if_listed(name, seed):
    task = TASKS[name]
    rng = np.random.default_rng(seed)
    cases = [RANDOM_CASE[name](rng) for _ in range(12)]
    examples, predictions = zip(*cases, strict=True)
    drawn = rng.integers(12, size=12)

    scores = task.score([examples[index] for index in drawn], [predictions[index] for index in drawn], LABELS)
    per_class = [scores.per_class[class_id][task.class_metric] for class_id in LABELS]
    expected = np.array([scores.overall[task.metric], *per_class], float)

    score_sample = task.resampler(examples, predictions, LABELS)
    np.testing.assert_allclose(score_sample(np.bincount(drawn, minlength=12)), expected, atol=1e-9)


def compare(counts, candidate_misses, published_misses, labels=LABELS, **gate):
    """The differences between two classifiers, by label. The first three arguments count images by class id."""
    examples = []
    for class_id, count in counts.items():
        examples += [image(label=class_id)] * count

    def predictions(misses):
        predicted_ids = []
        for class_id, count in counts.items():
            missed = misses.get(class_id, 0)
            predicted_ids += [0] * missed + [class_id] * (count - missed)
        return [Prediction.from_probabilities(np.eye(4)[class_id]) for class_id in predicted_ids]

    candidate = predictions(candidate_misses)
    published = predictions(published_misses)
    rows = differences(TASKS["classification"], examples, candidate, published, labels, GateSettings(**gate))
    return {row.label: row for row in rows}


def test_a_class_that_collapses_is_caught_behind_a_better_total_unless_it_is_rare():
    rows = compare({1: 100, 2: 20, 3: 19}, {2: 5, 3: 5}, {1: 30})
    assert {label: row.passed for label, row in rows.items()} == {None: True, "cat": True, "dog": False, "owl": True}
    assert rows["dog"].candidate == 0.75
    assert rows["dog"].published == 1
    assert rows["owl"].tolerance is None


@pytest.mark.parametrize(("misses", "passed"), [(2, True), (3, False)])
def test_a_drop_of_just_the_tolerance_passes(misses, passed):
    assert compare({1: 100}, {1: misses}, {}, tolerance=0.02)[None].passed == passed


def test_the_interval_is_paired_and_as_wide_as_theory_says():
    assert compare({1: 400}, {1: 100}, {1: 100})[None].interval == (0, 0)
    margin = 1.96 * (0.1 * 0.9 / 400) ** 0.5
    interval = compare({1: 400}, {1: 60}, {1: 100})[None].interval
    assert interval == pytest.approx((0.1 - margin, 0.1 + margin), abs=0.005)


def test_a_class_that_only_the_candidate_knows_hides_no_loss():
    rows = compare({1: 50, 2: 50}, {1: 5}, {2: 50}, labels={1: "cat"})
    assert rows[None].count == 50
    assert rows[None].candidate == 0.9
    assert rows[None].passed is False


def test_with_nothing_to_compare_on_only_a_tolerance_of_1_passes():
    assert compare({}, {}, {}, tolerance=0.5)[None].passed is False
    assert compare({}, {}, {}, tolerance=1)[None].passed is True
