"""OpenVINO's features against TensorFlow's, for every kind of backbone."""

import tempfile

import numpy as np
import pytest
from networks import spec_of

from shardline.core.progress import Progress
from shardline.models.catalog import MODELS
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.training.inputs.frozen_pass import FrozenPass

QUICK = [("detection", "dense-resnet18"), ("classification", "dinov2-small")]
OTHERS = [(task, name) for task, models in MODELS.items() for name in models if (task, name) not in QUICK]
IMAGES = np.random.default_rng(0).integers(0, 256, (7, 128, 128, 3), np.uint8)  # the last request is not full
BFLOAT16_ROUNDING = 2**-8


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, message):
        self.lines.append(message)


def network_of(task, name, precision="float32"):
    return build_network(spec_of(task, name, size=IMAGES.shape[1:3]), precision)


def largest_error(features, network):
    """Of any image and feature, relative to TensorFlow's value."""
    expected = network.features(tf.constant(IMAGES))
    assert features.keys() == expected.keys()
    errors = []
    for name, values in features.items():
        assert values.shape == expected[name].shape
        for found, wanted in zip(values.astype(np.float64), expected[name].numpy(), strict=True):
            errors.append(np.linalg.norm(found - wanted) / np.linalg.norm(wanted.astype(np.float64)))
    return max(errors)


@pytest.mark.parametrize(
    ("task", "name"), [*QUICK, *(pytest.param(*model, marks=pytest.mark.heavy) for model in OTHERS)]
)
def test_it_gives_the_networks_own_features(task, name):
    network = network_of(task, name)
    notes = Notes()
    assert largest_error(FrozenPass(network, notes)(IMAGES), network) < BFLOAT16_ROUNDING
    assert notes.lines == []


def test_in_bfloat16_it_stays_near_float32():
    exact = network_of("detection", "dense-resnet18")
    network = network_of("detection", "dense-resnet18", "bfloat16")
    network.copy_from(exact)
    notes = Notes()
    assert largest_error(FrozenPass(network, notes)(IMAGES), exact) < 0.03
    assert notes.lines == []


def test_tensorflow_takes_over_where_compiling_fails(tmp_path, monkeypatch):
    network = network_of("detection", "dense-resnet18")
    notes = Notes()
    frozen_pass = FrozenPass(network, notes)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    frozen_pass(IMAGES)
    assert largest_error(frozen_pass(IMAGES), network) < BFLOAT16_ROUNDING
    [warning] = notes.lines
    assert "No such file or directory" in warning
    assert "in TensorFlow" in warning
