"""DETR's matching, loss and export. tests/reference compares its layers with the original's."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from networks import COLOURS, spec_of

from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.inference.exports.lite import convert
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.networks.build import build_network
from shardline.models.networks.detr import cell_shares
from shardline.models.runtime import keras, tf
from shardline.models.weights.restore import restore
from shardline.models.weights.source import Weights, find_weights
from shardline.training.objectives import objective_for
from shardline.training.objectives.detr import UNMATCHED, match, set_loss
from shardline.training.targets.detection import IGNORED, PADDING

NAME = "detr-resnet-50"
SIZE = (96, 128)
LEFT = [0.1, 0.1, 0.5, 0.4]
RIGHT = [0.4, 0.6, 0.9, 0.9]
SURE = 20.0  # a logit


def cheapest_first(costs):
    chosen = np.full(len(costs), UNMATCHED)
    for place in np.argsort(costs, axis=None, kind="stable"):
        query, box = np.unravel_index(place, costs.shape)
        if np.isfinite(costs[query, box]) and chosen[query] == UNMATCHED and box not in chosen:
            chosen[query] = box
    return chosen


@pytest.mark.parametrize("boxes", [1, 6, 25])
def test_the_cheapest_pairs_are_matched_first(boxes):
    costs = np.random.default_rng(boxes).integers(0, 8, (4, 10, boxes)).astype(np.float32)  # with many ties
    costs[0] = np.inf
    costs[1, :, ::2] = np.inf
    np.testing.assert_array_equal(match(tf.constant(costs)), [cheapest_first(image) for image in costs])


def loss_of(found, logits, boxes, classes):
    total, count = set_loss(*(tf.constant([values]) for values in (found, logits, boxes, classes)))
    return float(total), float(count)


def test_a_perfect_answer_costs_nothing_but_a_duplicate_or_a_wrong_class_does():
    found = [RIGHT, LEFT, LEFT]
    truth = ([LEFT, RIGHT], [0, 1])
    first = [SURE, -SURE]
    second = [-SURE, SURE]
    nothing = [-SURE, -SURE]
    assert loss_of(found, [second, first, nothing], *truth) == pytest.approx((0, 2), abs=1e-2)
    assert loss_of(found, [second, first, first], *truth) == pytest.approx((SURE, 2), abs=1e-2)
    assert loss_of(found, [first, first, nothing], *truth) == pytest.approx((2 * SURE, 2), abs=1e-2)


def test_a_score_learns_the_overlap_of_its_box():
    half_of_left = [0.1, 0.1, 0.3, 0.4]
    losses = {logit: loss_of([half_of_left], [[logit]], [LEFT], [0]) for logit in (-0.5, 0.0, 0.5)}
    assert min(losses, key=losses.get) == 0


@pytest.mark.parametrize(
    ("mark", "box", "expected"), [(IGNORED, LEFT, 0), (IGNORED, RIGHT, SURE), (PADDING, LEFT, SURE)]
)
def test_a_find_is_background_unless_it_lies_in_an_ignored_box(mark, box, expected):
    assert loss_of([LEFT], [[SURE]], [box], [mark]) == pytest.approx((expected, 0), abs=1e-3)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_last_boxes_of_a_crowded_image_count_like_its_first(compiled):
    corners = np.random.default_rng(0).random((3, 2000, 4), np.float32) * 0.4 + np.float32([0, 0, 0.6, 0.6])
    classes = np.zeros((3, 2000), np.int32)
    classes[1, 4:] = PADDING
    found = np.stack([corners[0, -4:], corners[1, :4], corners[2, 1000:1004]])
    loss = tf.function(set_loss, jit_compile=compiled, autograph=False)
    total, count = loss(*map(tf.constant, (found, np.full((3, 4, 1), SURE, np.float32), corners, classes)))
    assert (float(total), float(count)) == pytest.approx((0, 12), abs=0.05)


def test_xla_compiles_the_loss_with_more_boxes_than_queries():
    corners = np.sort(np.random.default_rng(0).random((2, 12, 2, 2), np.float32), axis=2).reshape(2, 12, 4)
    found = tf.constant(corners[:, :4])
    logits = tf.zeros([2, 4, 3])
    classes = tf.constant([[0, 1, 2, 0, 1, 2, IGNORED, PADDING], [PADDING] * 8])

    def gradients(found, logits):
        with tf.GradientTape() as tape:
            tape.watch([found, logits])
            total, count = set_loss(found, logits, tf.constant(corners[:, 4:]), classes)
        return count, *tape.gradient(total, [found, logits])

    compiled = tf.function(gradients, jit_compile=True, autograph=False)(found, logits)
    assert compiled[0] == 4
    for with_xla, without in zip(compiled, gradients(found, logits), strict=True):
        np.testing.assert_allclose(with_xla, without, atol=1e-4, equal_nan=False)


def test_cells_count_by_their_share_of_the_box():
    shares = cell_shares(tf.constant([[[0.0, 0.5]]]), tf.constant([[[0.5, 0.75]]]), rows=2, columns=4)
    np.testing.assert_allclose(np.reshape(shares, (2, 4)), [[1 / 6, 1 / 3, 1 / 3, 1 / 6], [0, 0, 0, 0]], atol=1e-6)


@pytest.fixture(scope="module")
def squares():
    """Eight grey images with a blue or a red square each, and their targets."""
    rng = np.random.default_rng(0)
    images = np.full((8, *SIZE, 3), 140, np.uint8)
    classes = np.arange(8, dtype=np.int32) % 2
    boxes = []
    for image, index in zip(images, classes, strict=True):
        top, left = rng.integers(0, np.subtract(SIZE, 48))
        image[top : top + 48, left : left + 48] = COLOURS[("blue", "red")[index]]
        boxes.append([top, left, top + 48, left + 48])
    return images, {
        "boxes": tf.constant(np.array(boxes, np.float32)[:, None]),
        "classes": tf.constant(classes[:, None]),
    }


@pytest.fixture(scope="module")
def trained(squares):
    """DETR, with its top trained on the squares."""
    images, targets = squares
    network = build_network(spec_of(name=NAME, size=SIZE, labels={3: "blue", 7: "red"}))
    restore(network, find_weights(ModelSettings(name=NAME), Progress()))
    features = network.features(images)
    optimizer = keras.optimizers.legacy.Adam(keras.optimizers.schedules.CosineDecay(3e-3, 150))

    @tf.function(autograph=False)
    def step():
        optimizer.minimize(
            lambda: objective_for(network)(network.outputs(features, training=True), targets)[0],
            network.trainable_variables(with_backbone=False),
        )

    for _ in range(150):
        step()
    return network


@pytest.fixture(scope="module")
def saved(trained, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("detr"))
    save_model(trained, folder)
    ModelCard(spec=trained.spec, settings={}).attach(folder)
    return folder


def predict(network, images):
    extents = tf.constant([SIZE] * len(images), tf.float32)
    return network.predictions(network.outputs(network.features(images)), extents)


@pytest.mark.heavy
def test_the_top_learns_boxes_and_classes(trained, squares):
    images, targets = squares
    found = predict(trained, images)
    assert list(found["detection_classes"][:, 0]) == [3, 7] * 4
    np.testing.assert_allclose(found["detection_boxes"][:, 0] * trained.canvas, targets["boxes"][:, 0], atol=3)


@pytest.mark.heavy
def test_tflite_finds_the_same(trained, saved, squares):
    image = squares[0][1:2]
    found = Interpreter(model_content=convert(saved, None, [])).get_signature_runner()(image=image)
    expected = predict(trained, image)
    for name in ("detection_boxes", "detection_scores", "detection_classes"):
        np.testing.assert_allclose(found[name][:, 0], expected[name][:, 0], atol=1e-3)


@pytest.mark.heavy
def test_a_warm_start_keeps_the_classes_that_it_knew(trained, saved, squares):
    network = build_network(spec_of(name=NAME, size=SIZE, labels={1: "green", 2: "red", 3: "blue"}))
    restore(network, Weights("shardline", NAME, saved, saved))
    features = trained.features(squares[0][:1])
    logits = network.outputs(features)["logits"].numpy()
    np.testing.assert_allclose(logits[..., [2, 1]], trained.outputs(features)["logits"], atol=1e-4)


@pytest.mark.heavy
def test_it_fine_tunes_in_bfloat16_with_frozen_batch_normalisation(trained, squares):
    images, targets = tf.nest.map_structure(lambda values: values[:1], squares)
    network = build_network(trained.spec, "bfloat16")
    network.copy_from(trained)
    exact = trained.features(images)["queries"]
    assert tf.norm(network.features(images)["queries"] - exact) < 0.2 * tf.norm(exact)

    variables = network.trainable_variables(with_backbone=True)
    assert not [variable.name for variable in variables if ".bn" in variable.name or "downsample.1" in variable.name]

    @tf.function(autograph=False)
    def gradients():
        loss, _ = objective_for(network)(
            network.outputs(network.features(images, training=True), training=True), targets
        )
        return tf.gradients(loss, variables)

    assert all(np.isfinite(gradient).all() for gradient in gradients())
