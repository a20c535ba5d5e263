"""tests/reference compares these networks with timm's."""

import numpy as np
from hub import published_weights
from networks import spec_of

from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.models.weights.restore import restore


def test_a_short_run_replaces_the_statistics_of_imagenet():
    weights = published_weights("mobilenetv3-small")
    network = build_network(spec_of("classification", weights.model_name, (128, 128)), blank_backbone=True)
    restore(network, weights)
    images = np.random.default_rng(0).uniform(0, 255, (16, 128, 128, 3)).astype(np.float32)
    features = tf.function(lambda training: network.features(images, training)["content"], autograph=False)

    def gap():
        """Between what is served and what training sees."""
        return np.linalg.norm(features(False) - features(True)) / np.linalg.norm(features(True))

    assert gap() > 0.5
    for _ in range(100):
        features(True)
    assert gap() < 0.05
