import numpy as np
import pytest
from wary_finder import WaryFinder

from shardline.core.data.instances import Instances
from shardline.inference.uncertainty import uncertainty
from shardline.tasks.classification.task import from_probabilities


@pytest.mark.parametrize(
    ("task", "scores", "expected"),
    [
        ("classification", [0, 1, 0], 0),
        ("classification", [0, 0.4, 0.6], 0.8),
        ("multilabel", [0.4, 0, 1], 0),  # class 0 is a gap in the label map
        ("multilabel", [0, 0.3, 1], 0.75),
        ("multilabel", [0, 0.1, 0.7], 0.5),
    ],
)
def test_a_classifier_is_as_uncertain_as_its_closest_call(task, scores, expected):
    assert uncertainty(WaryFinder(task=task).card, from_probabilities(np.array(scores))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("threshold", "scores", "mean_doubt"),
    [
        (0.4, [], 0),
        (0.4, [0.3, 0.1, 0.1], 0.75),
        (0.4, [1, 0.4], 0.5),
        (0.4, 9 * [1] + [0.4], 0.1),
        (0.4, [1] + 99 * [0.04], 0.1),
        (0, [0], 1),
        (1, [1], 1),
    ],
)
def test_a_detector_is_uncertain_by_the_share_of_its_answer_that_is_in_doubt(threshold, scores, mean_doubt):
    found = Instances(np.ones(len(scores), int), np.zeros((len(scores), 4)), np.array(scores))
    assert uncertainty(WaryFinder(threshold=threshold).card, found) == pytest.approx(mean_doubt**2)
