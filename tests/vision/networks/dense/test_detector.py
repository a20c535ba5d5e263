import numpy as np
from networks import spec_of

from shardline.vision.networks.build import build_network
from shardline.vision.runtime import tf


def test_no_box_has_its_edges_the_wrong_way_round():
    network = build_network(spec_of(name="dense-resnet18", size=(32, 32)), blank_backbone=True)
    cells = 4 * 4 + 2 * 2 + 1
    distances = np.random.default_rng(0).uniform(-10, 1, (1, cells, 4)).astype(np.float32)
    outputs = {"logits": tf.zeros([1, cells, 2]), "distances": tf.constant(distances)}
    [boxes] = network.predictions(outputs, tf.constant([[32.0, 32.0]]))["detection_boxes"].numpy()
    assert boxes.any()
    assert (boxes[:, 2:] >= boxes[:, :2]).all()
