import numpy as np
import pytest

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.sources import Source
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities

CLASSIFICATION = TASKS["classification"]
LABELS = {0: "a", 1: "b", 2: "c"}


def image(label):
    return Example("image", Source(""), "", 100, 200, "eval", Instances.of_classes(label))


def predicted(*probabilities):
    return from_probabilities(np.array(probabilities))


def test_the_figures_and_the_most_confident_mistakes():
    examples = [image(0), image(0), image(0), image(1)]
    predictions = [predicted(0.9, 0.1, 0), predicted(0.4, 0.6, 0), predicted(0.2, 0.8, 0), predicted(0.3, 0.7, 0)]
    scores = CLASSIFICATION.score(examples, predictions, LABELS)
    assert scores.overall == {"accuracy": 0.5}
    assert scores.per_class[0] == pytest.approx({"precision": 1, "recall": 1 / 3})
    assert scores.per_class[2] == {"precision": None, "recall": None}
    review = CLASSIFICATION.match(examples, predictions, LABELS).review({})
    assert [review.faults(image) for image in review.mistakes] == [[("a", "b", 0.8)], [("a", "b", 0.6)]]


def test_keeping_only_the_scored_part_changes_no_figure():
    rng = np.random.default_rng(0)
    examples = [image(int(label)) for label in rng.integers(3, size=30)]
    whole = [predicted(*rng.dirichlet([1, 1, 1])) for _ in examples]
    parts = [CLASSIFICATION.scored_part(prediction) for prediction in whole]
    assert {len(part.scores) for part in parts} == {1}
    expected, found = (CLASSIFICATION.match(examples, predictions, LABELS) for predictions in (whole, parts))
    assert found.scores.per_class == expected.scores.per_class
    assert found.review({}).pairs.tolist() == expected.review({}).pairs.tolist()


def test_a_class_that_the_model_does_not_know_is_missed():
    scores = CLASSIFICATION.score([image(2)], [predicted(0.9, 0.1)], LABELS)
    assert scores.overall == {"accuracy": 0}
    assert scores.rank == 0


def test_the_default_gate_refuses_always_naming_the_commonest_class():
    assert 0.9 < CLASSIFICATION.least_score([image(0)] * 9 + [image(1)]) < 1
