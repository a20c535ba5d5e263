import copy

import numpy as np
import pytest
from networks import spec_of
from replicas import train

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.build import build_network
from shardline.models.networks.dense.crops import cut_crops
from shardline.models.networks.dense.two_stage import CROP_SIDE, IMAGE, TwoStageDetector
from shardline.models.runtime import tf
from shardline.training.augmentation.object_crops import object_crops
from shardline.training.targets.detection import IGNORED, PADDING

NOISE = np.random.default_rng(0).integers(0, 255, (2, 80, 96, 3)).astype(np.float32)


def test_a_crop_is_the_square_around_its_box():
    boxes = tf.constant([[[10.0, 24, 26, 32], [0, 0, 16, 16]], [[40.0, 60, 56, 76], [64, 80, 80, 96]]])
    expected = [NOISE[0, 10:26, 20:36], NOISE[0, :16, :16], NOISE[1, 40:56, 60:76], NOISE[1, 64:, 80:]]
    np.testing.assert_allclose(cut_crops(tf.constant(NOISE), boxes, side=16), expected, atol=1e-3)


def test_a_shrunk_crop_is_antialiased_as_tensorflow_does_it():
    crops = cut_crops(tf.constant(NOISE), tf.constant([[[8.0, 8, 56, 56]]] * 2), side=16)
    expected = tf.image.resize(NOISE[:, 8:56, 8:56], (16, 16), antialias=True)
    np.testing.assert_allclose(crops[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=0.01)


@pytest.fixture(scope="module")
def network():
    """Its first stage is given: each cell's box is the square of 12 pixels around it, which no other overlaps much."""
    network = build_network(spec_of(name="two-stage-resnet18", size=(64, 96), proposals=4, max_detections=50))
    for variable in network.class_variables:
        variable.assign(np.random.default_rng(0).normal(0, 0.05, variable.shape))
    network._cells = lambda features, training: features
    return network


def cells_with(*objectness_by_image):
    scores = np.full([len(objectness_by_image), 126, 1], 1e-4, np.float32)
    for image, objectness in enumerate(objectness_by_image):
        scores[image, : len(objectness), 0] = objectness
    cells = {
        "logits": np.log(scores / (1 - scores)),
        "distances": np.full([len(scores), 126, 4], np.log(0.5)),
        "edges": np.zeros([len(scores), 8, 12, 8]),
        IMAGE: NOISE[: len(scores), :64],
    }
    return {name: tf.constant(values, tf.float32) for name, values in cells.items()}


@pytest.mark.parametrize(("objects", "found"), [(0, 4), (2, 4), (23, 23), (70, 50)])
def test_every_likely_object_is_named_and_doubtful_ones_only_fill_the_usual_proposals(network, objects, found):
    cells = cells_with([*np.linspace(0.9, 0.5, objects), *np.linspace(0.08, 0.05, 10)], np.linspace(0.9, 0.5, 7))
    outputs = network.outputs(cells)
    objectness = tf.sigmoid(outputs["logits"]).numpy().sum(axis=-1)
    assert (objectness > 0.01).sum(axis=1).tolist() == [found, 7]
    np.testing.assert_allclose(objectness[1, :7], np.linspace(0.9, 0.5, 7), atol=1e-4)

    static = network.static_outputs(cells)
    for name, values in outputs.items():
        np.testing.assert_allclose(static[name][objectness > 0.01], values[objectness > 0.01], atol=1e-3)
    np.testing.assert_allclose(tf.sigmoid(static["logits"]), tf.sigmoid(outputs["logits"]), atol=1e-4)


@pytest.mark.parametrize("form", ["outputs", "static_outputs"])
def test_proposals_are_distinct_objects_placed_by_their_votes(network, form):
    cells = cells_with([0.8, 0.4, *[1e-4] * 80, 0.3])
    cells["distances"] = tf.fill([1, 126, 4], np.float32(np.log(5.5 / 2.5)))  # 80 pixels wide, and 8 from the next
    network_without_edges = copy.copy(network)
    network_without_edges._on_edges = lambda boxes, cells: boxes
    outputs = getattr(network_without_edges, form)(cells)
    np.testing.assert_allclose(outputs["boxes"][0, :2], [[-36, -34.4, 44, 45.6], [12, 44, 92, 124]], atol=0.01)
    np.testing.assert_allclose(tf.sigmoid(outputs["logits"][0, :3]).numpy().sum(axis=-1), [0.8, 0.3, 0], atol=1e-4)


@pytest.mark.heavy
def test_it_names_a_crowd_under_xla(network):
    cells = cells_with(np.linspace(0.9, 0.5, 23))
    outputs = tf.function(network.static_outputs, jit_compile=True, autograph=False)(cells)
    np.testing.assert_allclose(outputs["logits"], network.outputs(cells)["logits"], atol=1e-2)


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
