import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities

LABELS = {3: "owl", 1: "cat", 2: "dog"}


def image(boxes=(), label=None):
    instances = Instances.of(boxes) if label is None else Instances.of_classes(label)
    return Example("image", Source(""), "", 100, 100, "eval", instances)


def random_classification(rng):
    """An example and a prediction. No class has the id 0."""
    example = image(label=int(rng.integers(1, 4)))
    return example, from_probabilities(np.append(0, rng.random(3)))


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
    return image(boxes), Instances(np.tile(class_ids, 2), detected, scores)


RANDOM_CASE = {"detection": random_detection, "classification": random_classification}


def match(name, cases, labels=LABELS):
    return TASKS[name].match(*zip(*cases, strict=True), labels)


@pytest.mark.parametrize("name", RANDOM_CASE)
@given(seed=st.integers(0, 10_000))
def test_the_contributions_add_up_to_the_scores(name, seed):
    rng = np.random.default_rng(seed)
    matches = match(name, [RANDOM_CASE[name](rng) for _ in range(12)])
    scores = matches.scores
    for metric, value in scores.overall.items():
        contributions = matches.contributions[metric]
        assert contributions.overall == pytest.approx(value)
        assert contributions.earned @ contributions.item_weights[contributions.classes] == pytest.approx(
            value, abs=0.01
        )
        assert contributions.class_counts.tolist() == list(scores.counts.values())
    task = TASKS[name]
    per_class = np.array([scores.per_class[class_id][task.class_metric] for class_id in LABELS], float)
    np.testing.assert_allclose(matches.contributions[task.metric].class_scores, per_class)


@pytest.mark.parametrize("name", RANDOM_CASE)
@given(seed=st.integers(0, 10_000), images=st.sets(st.integers(0, 11), min_size=1))
def test_the_contributions_within_some_images_and_classes_are_those_of_grading_only_them(name, seed, images):
    rng = np.random.default_rng(seed)
    cases = [RANDOM_CASE[name](rng) for _ in range(12)]
    labels = {3: "owl", 2: "dog"}
    within = match(name, cases).contributions_within(sorted(images), labels)
    for metric, contributions in match(name, [cases[index] for index in sorted(images)], labels).contributions.items():
        np.testing.assert_equal(vars(within[metric]), vars(contributions))


@pytest.mark.parametrize(("name", "metric"), [("detection", "AP50"), ("classification", "accuracy")])
def test_the_contributions_foretell_how_a_resample_scores(name, metric):
    rng = np.random.default_rng(0)
    cases = [RANDOM_CASE[name](rng) for _ in range(60)]
    contributions = match(name, cases).contributions[metric]
    foretold = []
    measured = []
    for _ in range(12):
        drawn = rng.integers(60, size=60)
        weights = (
            np.bincount(drawn, minlength=60)[contributions.images] * contributions.item_weights[contributions.classes]
        )
        foretold.append((contributions.earned @ weights) / (contributions.counts @ weights))
        measured.append(match(name, [cases[index] for index in drawn]).scores.overall[metric])
    assert np.corrcoef(foretold, measured)[0, 1] > 0.9
    assert np.std(foretold) == pytest.approx(np.std(measured), rel=0.25)
