import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import spec_of

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.build import build_network
from shardline.models.networks.dense import edges
from shardline.models.runtime import tf
from shardline.training.augmentation.colour import colour
from shardline.training.augmentation.mosaic import mosaic
from shardline.training.augmentation.operations import augment
from shardline.training.objectives import objective_for
from shardline.training.targets.detection import PADDING

SIZE = (96, 128)
seeds = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def detector():
    return build_network(spec_of(name="dense-resnet18", size=SIZE))


def rectangles(seed):
    """Four black images, each with one rectangle whose brightness is its class plus one."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 56, (4, 2))
    boxes = np.hstack([corners, corners + rng.integers(12, 40, (4, 2))])
    images = np.zeros((4, *SIZE, 3), np.uint8)
    for number, (top, left, bottom, right) in enumerate(boxes):
        images[number, top:bottom, left:right] = number + 1
    targets = {"boxes": tf.constant(boxes[:, None], tf.float32), "classes": tf.range(4)[:, None]}
    extents = tf.constant([SIZE] * 4, tf.float32)
    return {"images": tf.constant(images), "extents": extents, "targets": targets, "seed": tf.constant([seed, 0])}


@given(seeds, st.sampled_from([0.5, 1]))
def test_a_mosaics_boxes_cover_exactly_what_is_left_of_their_objects(detector, seed, share):
    batch = mosaic(detector, AugmentSettings(mosaic=share), rectangles(seed), on_host=True)
    targets = batch["targets"]
    for image, boxes, classes in zip(
        batch["images"].numpy(), targets["boxes"].numpy(), targets["classes"].numpy(), strict=True
    ):
        covered = np.zeros(SIZE, bool)
        for (top, left, bottom, right), class_index in zip(boxes.astype(int), classes, strict=True):
            if class_index != PADDING:
                covered[top:bottom, left:right] = True
            if class_index >= 0:
                assert (image[top:bottom, left:right] == class_index + 1).all()
        np.testing.assert_array_equal(covered, image[..., 0] > 0)


def test_a_mosaic_is_the_same_on_the_host_and_in_the_step(detector):
    settings = AugmentSettings(mosaic=0.5)
    on_host, in_step = (mosaic(detector, settings, rectangles(1), host)["images"] for host in (True, False))
    assert not np.array_equal(on_host, rectangles(1)["images"])
    np.testing.assert_array_equal(on_host, in_step)


def test_a_mosaic_of_features_is_that_of_their_images(detector):
    batch = rectangles(1)
    images = batch.pop("images")
    settings = AugmentSettings(mosaic=1)
    of_images = mosaic(detector, settings, batch | {"images": images}, on_host=True)["images"]
    of_features = mosaic(detector, settings, batch | {"features": {"4": images[:, ::16, ::16]}}, on_host=True)
    assert not np.array_equal(of_images, images)
    np.testing.assert_array_equal(of_features["features"]["4"], of_images[:, ::16, ::16])


@given(seeds)
def test_colour_changes_alike_on_the_host_and_in_the_step_and_grey_stays_grey(detector, seed):
    images = np.random.default_rng(seed).integers(0, 256, (3, 8, 8, 3), np.uint8)
    images[:, 0, 0] = 100
    batch = {"images": tf.constant(images), "seed": tf.constant([seed, 0])}
    on_host, in_step = (
        colour(detector, AugmentSettings(colour=0.5), batch, host)["images"].numpy() for host in (True, False)
    )
    # OpenCV rounds the result to a whole number, and each of the three factors to ten bits.
    np.testing.assert_allclose(on_host, in_step, atol=0.5 + 3 * 255 / 2**11)
    assert np.abs(in_step - images).max() > 1
    assert np.ptp(in_step[:, 0, 0], axis=-1).max() < 0.01


def test_every_operation_and_the_loss_compile_with_xla(detector):
    def augmented(batch):
        return augment(detector, AugmentSettings(), batch, on_host=False)

    def loss(targets):
        candidates = sum(SIZE[0] * SIZE[1] // stride**2 for stride in (8, 16, 32))
        outputs = {
            "logits": tf.zeros([4, candidates, 4]),
            "distances": tf.zeros([4, candidates, 4]),
            "edges": tf.zeros([4, SIZE[0] // 8, SIZE[1] // 8, edges.CHANNELS]),
        }
        return objective_for(detector)(outputs, targets)

    # XLA draws other random numbers from the same seed, so both losses get the batch that it augmented.
    targets = tf.function(augmented, jit_compile=True, autograph=False)(rectangles(2))["targets"]
    total, positives = tf.function(loss, jit_compile=True, autograph=False)(targets)
    assert positives > 0
    np.testing.assert_allclose([total, positives], loss(targets), rtol=1e-3)
