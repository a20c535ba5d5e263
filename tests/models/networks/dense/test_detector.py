import numpy as np
import pytest
from networks import spec_of

from shardline.models.networks.build import build_network
from shardline.models.networks.dense import edges
from shardline.models.runtime import tf
from shardline.training.objectives import objective_for


def test_no_box_has_its_edges_the_wrong_way_round():
    network = build_network(spec_of(name="dense-resnet18", size=(32, 32)), blank_backbone=True)
    cells = 4 * 4 + 2 * 2 + 1
    rng = np.random.default_rng(0)
    outputs = {
        "logits": tf.zeros([1, cells, 2]),
        "distances": tf.constant(rng.uniform(-10, 1, (1, cells, 4)), tf.float32),
        "edges": tf.constant(rng.normal(0, 20, (1, 4, 4, edges.CHANNELS)), tf.float32),
    }
    [boxes] = network.predictions(outputs, tf.constant([[32.0, 32.0]]))["detection_boxes"].numpy()
    assert boxes.any()
    assert (boxes[:, 2:] >= boxes[:, :2]).all()


def test_room_for_a_crowd_changes_no_detection():
    network = build_network(spec_of(name="dense-resnet18", size=(32, 32)), blank_backbone=True)
    rng = np.random.default_rng(0)
    outputs = {
        name: tf.constant(rng.normal(0, 0.3, (2, 21, width)), tf.float32)
        for name, width in [("logits", 2), ("distances", 4)]
    }
    outputs["edges"] = tf.constant(rng.normal(0, 5, (2, 4, 4, edges.CHANNELS)), tf.float32)
    extents = tf.constant([[32.0, 32.0]] * 2)
    usual = network.predictions(outputs, extents)["detection_boxes"]
    network.spec = network.spec.model_copy(update={"max_detections": 3000})
    roomy = network.predictions(outputs, extents)["detection_boxes"]
    np.testing.assert_allclose(roomy, np.pad(usual, [(0, 0), (0, 2900), (0, 0)]), atol=1e-6)


@pytest.mark.heavy
def test_every_variable_above_a_transformer_gets_a_gradient_in_bfloat16():
    network = build_network(spec_of(name="dinov2-small", size=(64, 64)), "bfloat16", blank_backbone=True)
    rng = np.random.default_rng(0)
    features = {"4": rng.normal(size=(2, 4, 4, 1152)), "pixels": rng.normal(size=(2, 32, 32, 3))}
    targets = {"boxes": tf.constant([[[8.0, 8, 40, 50]]] * 2), "classes": tf.constant([[0], [1]])}
    variables = network.trainable_variables(with_backbone=False)
    with tf.GradientTape() as tape:
        loss, _ = objective_for(network)(network.outputs(features, training=True), targets)
    for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
        assert np.isfinite(gradient).all(), variable.name
