import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.models.networks.dense.pyramid import Level, cell_centres
from shardline.models.runtime import tf
from shardline.training.objectives.alignment import assign, in_ignored_boxes
from shardline.training.targets.detection import IGNORED, PADDING

LEVELS = [Level(8, 8, 12), Level(16, 4, 6), Level(32, 2, 3)]
CENTRES = cell_centres(LEVELS)
SQUARES = np.hstack([CENTRES - 10, CENTRES + 10])  # what each cell finds before it has learned


def assigned(boxes, classes, found=SQUARES):
    """For each box, the score of each of its cells."""
    logits = tf.zeros([1, len(CENTRES), 2])
    result = assign(LEVELS, tf.constant(found[None]), logits, tf.constant([boxes], tf.float32), tf.constant([classes]))
    weights = result.weights[0].numpy()
    np.testing.assert_array_equal(weights, np.max(result.scores[0], axis=-1))
    cells_of_boxes = []
    for box, label in zip(np.float32(boxes), classes, strict=True):
        scores = np.where((result.boxes[0].numpy() == box).all(axis=1), result.scores[0, :, label], 0)
        cells_of_boxes.append({cell: scores[cell] for cell in np.flatnonzero(scores)})
    return cells_of_boxes


@given(st.floats(0, 40), st.floats(0, 60), st.floats(1, 24), st.floats(1, 36))
def test_a_box_of_any_size_gets_cells_that_lie_in_it_or_next_to_its_centre(top, left, height, width):
    box = np.array([top, left, top + height, left + width])
    [cells] = assigned([box], [1])
    assert cells
    centres = CENTRES[list(cells)]
    inside = (centres >= box[:2]) & (centres <= box[2:])
    nearest = np.abs(centres - (box[:2] + box[2:]) / 2) <= 4.001
    assert (inside | nearest).all()


def test_the_cell_that_fits_best_should_score_its_overlap():
    found = SQUARES.copy()
    cell = 3 * 12 + 4
    found[cell] = [10, 10, 50, 50]
    [cells] = assigned([[10, 10, 50, 60]], [0], found)
    assert max(cells, key=cells.get) == cell
    assert cells[cell] == pytest.approx(0.8)


def test_no_cell_serves_two_boxes_and_padding_gets_none():
    first, second, padding = assigned([[10, 10, 40, 40], [14, 17, 45, 50], [10, 50, 40, 80]], [0, 1, PADDING])
    assert first and second and not padding
    assert not first.keys() & second.keys()


def test_two_classes_in_one_place_are_both_learned():
    logits = tf.zeros([1, len(CENTRES), 2])
    result = assign(
        LEVELS, tf.constant(SQUARES[None]), logits, tf.constant([[[10.0, 10, 40, 40]] * 2]), tf.constant([[0, 1]])
    )
    assert np.any(result.scores)
    np.testing.assert_array_equal(result.scores[..., 0], result.scores[..., 1])


def test_every_box_of_a_crowd_gets_its_cell():
    levels = [Level(8, 40, 50)]
    centres = cell_centres(levels)
    crowd = np.hstack([centres - 3, centres + 3])
    boxes = np.stack([crowd, crowd])
    classes = np.full((2, 2000), PADDING, np.int32)
    classes[0, 1500] = 0
    classes[1] = np.arange(2000) % 2
    result = assign(levels, tf.constant(boxes), tf.zeros([2, 2000, 2]), tf.constant(boxes), tf.constant(classes))
    np.testing.assert_allclose(result.scores, tf.one_hot(classes, 2), atol=1e-5)
    np.testing.assert_array_equal(result.boxes[1], crowd)


def test_the_cells_of_an_ignored_box_are_found():
    boxes = tf.constant([[[0.0, 0, 32, 32], [32, 32, 64, 96]]])
    ignored = in_ignored_boxes(LEVELS, boxes, tf.constant([[IGNORED, 1]]))
    np.testing.assert_array_equal(ignored[0], (CENTRES < 32).all(axis=1))
