import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import spec_of

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.training.augmentation.operations import augment
from shardline.training.augmentation.warp import GREY, draw_warps, warp_in_step, warp_on_host
from shardline.training.targets.detection import PADDING

OFF = {"flip": False, "zoom": 0, "shift": 0, "rotation": 0, "contrast": 0}
seeds = st.integers(0, 10**6)
any_settings = st.builds(
    AugmentSettings,
    flip=st.booleans(),
    zoom=st.floats(0, 0.6),
    shift=st.floats(0, 0.5),
    rotation=st.floats(0, 180),
    contrast=st.floats(0, 0.3),
)


@pytest.fixture(scope="module")
def detector():
    return build_network(spec_of())


def red_rectangles(seed, count=4):
    rng = np.random.default_rng(seed)
    images = np.full((count, 64, 96, 3), GREY, np.uint8)
    corners = rng.integers(0, 30, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(12, 30, (count, 2))])
    for image, (top, left, bottom, right) in zip(images, boxes, strict=True):
        image[top:bottom, left:right] = (255, 0, 0)
    targets = {
        "boxes": tf.constant(np.stack([boxes, 0 * boxes], 1), tf.float32),
        "classes": tf.constant([[1, PADDING]] * count),
    }
    extents = tf.constant([[64.0, 80.0]] * count)
    return {"images": tf.constant(images), "extents": extents, "targets": targets, "seed": tf.constant([seed, 0])}


@given(seeds, any_settings, st.booleans())
def test_boxes_still_cover_their_objects(detector, seed, settings, on_host):
    batch = augment(detector, settings, red_rectangles(seed), on_host)
    boxes = batch["targets"]["boxes"].numpy()
    classes = batch["targets"]["classes"].numpy()
    assert (classes[:, 1] == PADDING).all()
    for image, box, class_index in zip(batch["images"].numpy().astype(int), boxes[:, 0], classes[:, 0], strict=True):
        rows, columns = np.nonzero(image[..., 0] - image[..., 1] > 140)
        if not len(rows):
            assert class_index < 0
            continue
        seen = np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1])
        assert class_index != PADDING
        assert (box[:2] <= seen[:2] + 1).all() and (box[2:] >= seen[2:] - 1).all()
        if box.min() > 0 and box[2] < 64 and box[3] < 96:  # uncut, it is also no larger than it has to be
            np.testing.assert_allclose(box, seen, atol=2.5)


@given(seeds, any_settings, st.booleans())
def test_opencv_and_the_step_warp_alike(seed, settings, repeat_edges):
    cells = np.random.default_rng(seed).uniform(0, 255, (2, 6, 8, 3))
    images = tf.cast(tf.image.resize(cells, (48, 64)), tf.uint8)
    matrices, contrasts = draw_warps(settings, tf.constant([[48.0, 64.0]] * 2), tf.constant([seed, 1]))
    host = warp_on_host(images, matrices, contrasts, repeat_edges).numpy().astype(float)
    difference = np.abs(host - warp_in_step(images, matrices, contrasts, repeat_edges).numpy())
    assert difference.mean() < 0.6 and difference.max() < 6


def test_with_everything_off_nothing_changes(detector):
    before = red_rectangles(3)
    after = augment(detector, AugmentSettings(**OFF), before, on_host=True)
    np.testing.assert_array_equal(after["images"], before["images"])
    np.testing.assert_array_equal(after["targets"]["boxes"], before["targets"]["boxes"])


@pytest.mark.parametrize("name", OFF)
def test_each_augmentation_works_alone(detector, name):
    before = red_rectangles(3, count=8)
    settings = AugmentSettings(**OFF | {name: getattr(AugmentSettings(), name)})
    after = augment(detector, settings, before, on_host=True)
    assert np.abs(after["images"].numpy().astype(int) - before["images"].numpy()).max() > 5
    assert np.allclose(after["targets"]["boxes"], before["targets"]["boxes"]) == (name == "contrast")
