"""Each port against the library that its weights were published for, on the real weights."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hub import published_weights
from huggingface_hub import hf_hub_download
from networks import spec_of
from PIL import Image, ImageDraw

from shardline.models.backbones import BACKBONES
from shardline.models.backbones.dinov2 import CLASSIFIER_STRIDE
from shardline.models.backbones.inverted_residual import InvertedResidualNetwork
from shardline.models.backbones.resnet import ResNet
from shardline.models.catalog import MODELS, find_model
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.models.weights.restore import restore
from shardline.models.weights.source import is_address

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-reference/bin/python"
NAMES = [*MODELS["classification"], "detr-resnet-50"]  # one model on each backbone
# Not square, so that swapped axes show. Both sides are whole patches of 14 pixels, and the height is no whole cells.
HEIGHT = 140
WIDTH = 224

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def pixels():
    """Two images of coloured ellipses on noise."""
    rng = np.random.default_rng(0)
    images = []
    for _ in range(2):
        image = Image.fromarray(rng.integers(100, 160, (HEIGHT, WIDTH, 3), np.uint8))
        for _ in range(4):
            left, top = rng.integers(0, (WIDTH - 50, HEIGHT - 50))
            ImageDraw.Draw(image).ellipse((left, top, left + 60, top + 45), tuple(rng.integers(0, 256, 3)))
        images.append(np.asarray(image))
    return np.stack(images)


def backbone_of(name):
    return BACKBONES[find_model(name).backbone]


def names_of(family):
    return [name for name in NAMES if isinstance(backbone_of(name), family)]


def download(name):
    """The folder with the weights and their configuration."""
    folder = Path(published_weights(name).location).parent
    hf_hub_download(backbone_of(name).weights, "config.json", revision=backbone_of(name).revision)
    return str(folder)


@pytest.fixture(scope="module")
def reference(tmp_path_factory, pixels):
    """The original networks' outputs, by the model's name."""
    assert PYTHON.exists(), "run `make install-reference`"
    folder = tmp_path_factory.mktemp("reference")
    np.save(folder / "pixels.npy", pixels)
    models = {}
    for name in NAMES:
        if not is_address(backbone_of(name).weights):
            with contextlib.suppress(pytest.skip.Exception):  # only that model's own test skips
                models[name] = [type(backbone_of(name)).__name__, download(name)]
    (folder / "models.json").write_text(json.dumps(models))
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    subprocess.run([PYTHON, "-I", HERE / "write_outputs.py", folder], env=offline, check=True, timeout=600)
    return {name: dict(np.load(folder / f"{name}.npz")) for name in models}


def pretrained(task, name, size):
    network = build_network(spec_of(task, name, size))
    restore(network, published_weights(name))
    return network


def scaled(network, pixels):
    mean, deviation = network.family.scaling
    return tf.constant((pixels - mean) / deviation, tf.float32)


def assert_same(ported, original):
    """To within float32's rounding over many layers."""
    assert ported.shape == original.shape
    np.testing.assert_allclose(ported, original, rtol=0, atol=2e-4 * np.abs(original).max())


@pytest.mark.parametrize("name", names_of(ResNet | InvertedResidualNetwork))
def test_a_convolutional_network_matches_timm(reference, pixels, name):
    network = pretrained("classification", name, (HEIGHT, WIDTH))
    maps = network.backbone(scaled(network, pixels), training=False)
    for level in network.family.strides:
        assert_same(maps[level], reference[name][level])


def test_a_detector_reads_an_efficientnet_before_its_last_layer(reference, pixels):
    network = pretrained("detection", "efficientdet-d0", (HEIGHT, WIDTH))
    assert_same(network.features(pixels)["5"], reference["efficientnet-b0"]["5 for detection"])


def test_dinov2_matches_transformers(reference, pixels):
    rows = HEIGHT // 14
    columns = WIDTH // 14
    network = pretrained("classification", "dinov2-small", (rows * CLASSIFIER_STRIDE, columns * CLASSIFIER_STRIDE))
    tokens = network.backbone.encode(scaled(network, pixels))
    original = reference["dinov2-small"]
    assert_same(tokens["summary"], original["class_token"])
    assert_same(tokens["4"], original["patch_tokens"].reshape(len(pixels), rows, columns, -1))


def test_detr_matches_transformers(reference, pixels):
    network = pretrained("detection", "detr-resnet-50", (HEIGHT, WIDTH))
    features = network.features(pixels)
    outputs = network.outputs(features)
    original = reference["detr-resnet-50"]
    assert_same(features["queries"], original["queries"])

    x, y, width, height = np.moveaxis(original["boxes"] * [WIDTH, HEIGHT, WIDTH, HEIGHT], -1, 0)
    corners = np.stack([y - height / 2, x - width / 2, y + height / 2, x + width / 2], axis=-1)
    assert_same(network.boxes(outputs), corners)

    # Before training, the classes share the odds that DETR gives for any object against none.
    odds = np.exp(original["logits"][..., :-1] - original["logits"][..., -1:]).sum(axis=-1)
    assert_same(tf.reduce_logsumexp(outputs["logits"], axis=-1), np.log(odds))
