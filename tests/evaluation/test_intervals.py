import numpy as np
import pytest
from scipy import stats
from simulated_models import Trial

from shardline.evaluation.intervals import score_interval
from shardline.tasks.classification.task import accuracy_contributions


def accuracy_interval(right, images, frames=1):
    """Each image is repeated `frames` times, as one scene."""
    is_right = np.repeat(np.arange(images) < right, frames)
    rows = np.arange(len(is_right))
    contributions = accuracy_contributions(rows, np.zeros_like(rows), is_right, 1)
    return score_interval(right / images, contributions, rows // frames)


@pytest.mark.parametrize(("right", "images"), [(9, 10), (30, 60), (1800, 2000)])
def test_accuracy_on_separate_images_gets_jeffreys_interval(right, images):
    low, high = stats.beta.interval(0.95, right + 0.5, images - right + 0.5)
    assert accuracy_interval(right, images) == pytest.approx((low, high), abs=0.08 * (high - low))


def test_a_perfect_score_and_a_score_of_zero_on_few_images_are_uncertain():
    assert accuracy_interval(12, 12) == (pytest.approx(0.81, abs=0.03), 1)
    assert accuracy_interval(0, 12) == (0, pytest.approx(0.19, abs=0.03))


def test_more_frames_of_the_same_scenes_make_no_score_surer():
    assert accuracy_interval(8, 10, frames=40) == pytest.approx(accuracy_interval(8, 10))
    low, _ = accuracy_interval(1, 1, frames=500)
    assert low < 0.25


def test_the_interval_of_ap50_holds_the_true_value_and_is_not_much_wider_than_it_must_be():
    true_value = Trial("detection", 3, seed=0, items=60_000).published["AP50"].overall
    scores = []
    intervals = []
    for seed in range(100):
        trial = Trial("detection", 3, seed)
        scores.append(trial.published["AP50"].overall)
        intervals.append(score_interval(scores[-1], trial.published["AP50"], np.arange(trial.image_count)))
    lows, highs = np.transpose(intervals)
    assert np.mean((lows <= true_value) & (true_value <= highs)) >= 0.93
    assert np.mean(highs - lows) < 1.6 * 2 * 1.96 * np.std(scores)
