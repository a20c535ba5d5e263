import numpy as np

from shardline.models.networks.dense import edges
from shardline.models.runtime import tf
from shardline.training.objectives.alignment import Assignment
from shardline.training.objectives.dense import MOST_PRACTICE_ERROR, practice_boxes

STRIDE = 8
ROWS = 12
COLUMNS = 16


def map_of(*boxes):
    """An edge map that knows the boxes exactly."""
    edge_map = np.zeros((ROWS, COLUMNS, edges.CHANNELS), np.float32)
    edge_map[..., :4] = -10
    for box in np.array(boxes) / STRIDE:
        top, left, bottom, right = box.astype(int)
        rows = slice(top, bottom + 1)
        columns = slice(left, right + 1)
        for side, cells in enumerate([(top, columns), (rows, left), (bottom, columns), (rows, right)]):
            edge_map[(*cells, side)] = 10
            edge_map[(*cells, 4 + side)] = box[side] % 1 - 0.5
    return tf.constant(edge_map[None] / edges.GAIN)


def refined(boxes, edge_map):
    return edges.refine(tf.constant([boxes], tf.float32), edge_map, STRIDE).numpy()[0]


def test_each_edge_moves_to_where_the_map_shows_it():
    true = [13, 30, 75, 109]
    np.testing.assert_allclose(refined([[20, 21, 70, 118], [7, 39, 83, 100]], map_of(true)), [true, true], atol=0.01)


def test_a_box_is_not_drawn_to_its_neighbours_edges():
    first = [10, 4, 50, 44]
    second = [21, 76, 61, 116]
    found = refined([[15, 6, 55, 41], [15, 73, 55, 119]], map_of(first, second))
    np.testing.assert_allclose(found, [first, second], atol=0.01)


def test_an_untrained_map_leaves_a_box_where_it_is():
    box = [33, 41, 62, 83]
    np.testing.assert_allclose(refined([box], tf.zeros([1, ROWS, COLUMNS, edges.CHANNELS])), [box], atol=0.05)


def test_empty_and_distant_boxes_give_numbers():
    assert np.isfinite(refined([[0, 0, 0, 0], [9e3, 9e3, 9e3, 9e3], [50, 50, 40, 40]], map_of([13, 30, 75, 109]))).all()


def test_practice_boxes_are_off_by_a_share_of_their_side_and_right_on_average():
    true = np.array([10, 20, 50, 220], np.float32)
    weights = np.zeros((1, 200), np.float32)
    weights[0, [3, 150]] = [0.5, 0.25]
    assigned = Assignment(scores=None, boxes=tf.constant(np.tile(true, (1, 200, 1))), weights=tf.constant(weights))
    starts, _, practice_weights = (part.numpy()[0] for part in practice_boxes(assigned))
    errors = np.abs(starts - true) / [40, 200, 40, 200]
    assert 0.1 < errors.max() <= MOST_PRACTICE_ERROR
    assert practice_weights.sum() == 0.75
    np.testing.assert_allclose(np.average(starts, axis=0, weights=practice_weights), true, atol=1e-3)
