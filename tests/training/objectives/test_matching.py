import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shardline.models.networks import boxes as box_ops
from shardline.models.runtime import tf
from shardline.training.objectives.retinanet import BACKGROUND, BOXES_AT_ONCE, match_anchors
from shardline.training.targets.detection import IGNORED, PADDING


@pytest.fixture(scope="module")
def grid():
    from official.vision.ops.anchor import Anchor

    return Anchor(3, 5, 2, [0.5, 1.0, 2.0], 2.0, (64, 96)).multilevel_boxes


def flat(levels, width):
    return np.concatenate([np.reshape(level, (-1, width)) for level in levels.values()])


@given(st.integers(0, 10**6), st.lists(st.integers(0, 6), min_size=1, max_size=3))
@example(1, [0, 0])
@example(2, [BOXES_AT_ONCE + 9, 3])
@example(3, [5, 2000, 1])
def test_a_padded_batch_matches_model_gardens_labeler(grid, seed, counts):
    from official.vision.ops.anchor import AnchorLabeler

    rng = np.random.default_rng(seed)
    anchors = tf.constant(flat(grid, 4))
    room = max(counts) + 2
    corners = rng.uniform(0, 50, (len(counts), room, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(3, 45, corners.shape)], -1).astype(np.float32)
    classes = np.where(np.arange(room) < np.array(counts)[:, None], rng.integers(0, 3, boxes.shape[:2]), PADDING)
    found_classes, found_boxes = match_anchors(anchors, tf.constant(boxes), tf.constant(classes, tf.int32))

    for image, count in enumerate(counts):
        labels, offsets, _, class_weights, box_weights = AnchorLabeler(0.5, 0.4).label_anchors(
            grid, tf.constant(boxes[image, :count]), tf.constant(classes[image, :count, None])
        )
        expected = np.where(np.ravel(class_weights) == 0, IGNORED, flat(labels, 1)[:, 0])
        np.testing.assert_array_equal(found_classes[image], expected)
        positive = np.ravel(box_weights) > 0
        np.testing.assert_array_equal(positive, found_classes[image] >= 0)
        decoded = np.stack(box_ops.decode(flat(offsets, 4), anchors), -1)
        np.testing.assert_allclose(found_boxes[image].numpy()[positive], decoded[positive], atol=1e-3)


def test_an_ignored_box_is_neither_object_nor_background(grid):
    anchors = tf.constant(flat(grid, 4))
    classes, _ = match_anchors(anchors, tf.constant([[[8.0, 8, 40, 40]]]), tf.constant([[IGNORED]]))
    assert set(np.unique(classes)) == {IGNORED, BACKGROUND}


def test_overlapping_candidates_of_its_class_vote_on_a_box():
    candidates = tf.constant([[[0.0, 0, 10, 10], [0, 0, 10, 12], [0, 0, 10, 9], [20, 20, 30, 30]]])
    scores = tf.constant([[[0.8, 0], [0.4, 0], [0, 0.9], [0.9, 0]]])
    kept_and_padding = tf.constant([[[0.0, 0, 10, 10], [0, 0, 0, 0]]])
    voted = box_ops.vote(kept_and_padding, tf.constant([[0, 0]]), candidates, scores)
    np.testing.assert_allclose(voted, [[[0, 0, 10, 10.4], [0, 0, 0, 0]]], atol=1e-5)
