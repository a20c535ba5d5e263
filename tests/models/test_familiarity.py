"""The groups of training images, and the threshold from held-out ones."""

import numpy as np
import pytest

from shardline.core.data.instances import Appearance, Instances
from shardline.models.familiarity import MOST_GROUPS, find_groups, unfamiliar_above


def threshold_of(novelties):
    return unfamiliar_above(Instances(appearance=Appearance(novelty)) for novelty in novelties)


def test_the_groups_are_few_and_keep_a_rare_kind_of_image():
    rng = np.random.default_rng(0)
    common, rare = np.eye(32)[:2]
    groups = find_groups(np.vstack([common + rng.normal(0, 0.05, (2000, 32)), [3 * rare]]))
    assert len(groups) <= MOST_GROUPS
    assert (groups @ rare).max() == pytest.approx(1)


def test_equal_images_make_one_group():
    assert find_groups(np.ones((5, 4))).tolist() == [[0.5] * 4]


@pytest.mark.parametrize("held_out", [5, 14, 100, 1000])
@pytest.mark.parametrize("spread", ["lognormal", "gamma", "two kinds"])
def test_few_images_like_the_held_out_ones_are_flagged_however_few_those_are(held_out, spread):
    rng = np.random.default_rng(0)

    def draw(count):
        if spread == "gamma":
            return rng.gamma(8, 0.03, count)
        return rng.lognormal(-2, 0.3, count) * np.where(spread == "two kinds" and rng.random(count) < 0.1, 2, 1)

    flagged = []
    for _ in range(100):
        own = draw(held_out)
        threshold = threshold_of(own)
        assert np.mean(own > threshold) <= 0.05
        flagged.append(np.mean(draw(1000) > threshold))
    assert 0.002 < np.mean(flagged) < 0.05


def test_one_held_out_image_or_an_older_model_gives_no_threshold():
    assert threshold_of([0.1]) is None
    assert unfamiliar_above([Instances()] * 5) is None
