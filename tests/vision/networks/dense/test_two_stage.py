import numpy as np
import pytest
from replicas import train

from shardline.core.settings.schema import AugmentSettings
from shardline.training.augmentation.object_crops import object_crops
from shardline.vision.networks.dense.crops import cut_crops
from shardline.vision.networks.dense.two_stage import CROP_SIDE, TwoStageDetector, propose
from shardline.vision.networks.matching import IGNORED, PADDING
from shardline.vision.runtime import tf

NOISE = np.random.default_rng(0).integers(0, 255, (2, 80, 96, 3)).astype(np.float32)


def test_a_crop_is_the_square_around_its_box():
    boxes = tf.constant([[[10.0, 24, 26, 32], [0, 0, 16, 16]], [[40.0, 60, 56, 76], [64, 80, 80, 96]]])
    expected = [NOISE[0, 10:26, 20:36], NOISE[0, :16, :16], NOISE[1, 40:56, 60:76], NOISE[1, 64:, 80:]]
    np.testing.assert_allclose(cut_crops(tf.constant(NOISE), boxes, side=16), expected, atol=1e-3)


def test_a_shrunk_crop_is_antialiased_as_tensorflow_does_it():
    crops = cut_crops(tf.constant(NOISE), tf.constant([[[8.0, 8, 56, 56]]] * 2), side=16)
    expected = tf.image.resize(NOISE[:, 8:56, 8:56], (16, 16), antialias=True)
    np.testing.assert_allclose(crops[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=0.01)


def test_proposals_are_distinct_objects_placed_by_their_votes():
    boxes = tf.constant([[[0.0, 0, 20, 20], [50, 50, 70, 70], [0, 2, 20, 22]]])
    kept, scores = propose(boxes, tf.constant([[[0.8], [0.3], [0.4]]]), count=3, nms_iou=0.5)
    np.testing.assert_allclose(kept[0, :2], [[0, 0.4, 20, 20.4], [50, 50, 70, 70]], atol=1e-3)
    np.testing.assert_allclose(scores[0, :, 0], [0.8, 0.3, 0])


@pytest.mark.parametrize("on_host", [True, False])
def test_training_crops_show_only_usable_boxes_and_follow_the_settings(on_host):
    box = [8.0, 16, 8 + CROP_SIDE, 16 + CROP_SIDE]
    targets = {
        "boxes": tf.constant([[[0.0, 0, 9, 9], box], [box, box]]),
        "classes": tf.constant([[IGNORED, 4], [PADDING, PADDING]]),
    }
    batch = {"images": tf.constant(NOISE, tf.float32), "targets": targets, "seed": tf.constant([1, 2], tf.int64)}
    network = object.__new__(TwoStageDetector)  # the operation asks only what kind it is
    off = AugmentSettings(flip=False, zoom=0, shift=0, rotation=0, contrast=0, colour=0)
    plain = object_crops(network, off, batch, on_host)["targets"]
    assert plain["crop_classes"].numpy().tolist() == [[4, 4], [PADDING, PADDING]]
    np.testing.assert_allclose(plain["crops"][0], [NOISE[0, 8:72, 16:80]] * 2, atol=0.01)
    first, second = object_crops(network, AugmentSettings(), batch, on_host)["targets"]["crops"][0].numpy()
    assert not np.allclose(first, second, atol=20)


@pytest.mark.heavy
def test_its_step_compiles_with_xla():
    loss, change = train("detection", "two-stage-resnet18", replicas=1, precision="bfloat16", batch_statistics=True)
    assert np.isfinite(loss)
    assert np.abs(change).max() > 0
