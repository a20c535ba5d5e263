import numpy as np
import pytest

from shardline.models.networks.dense.distances import INITIAL_DISTANCE, Bins
from shardline.models.runtime import tf


def through(bins, distances):
    weights = bins.weights_for(tf.constant([[distances]], tf.float32))
    return bins.in_cells(tf.reshape(tf.math.log(weights + 1e-12), [1, 1, -1])).numpy().ravel()


@pytest.mark.parametrize("side", [64, 640, 896, 4096])
def test_bins_hold_any_distance_up_to_the_edges_of_a_box_that_fills_the_image(side):
    distances = [-0.4, 0.0, 1.37, side / 2 / 32 + 0.5]
    assert through(Bins(16, (side // 2, side)), distances) == pytest.approx(distances, abs=1e-4)


def test_untrained_bins_give_about_the_initial_distance():
    bins = Bins(16, (640, 640))
    start = np.tile(bins.initial_values, 4).astype(np.float32)
    assert bins.in_cells(tf.constant([[start]])).numpy() == pytest.approx(np.full((1, 1, 4), INITIAL_DISTANCE), abs=0.6)
