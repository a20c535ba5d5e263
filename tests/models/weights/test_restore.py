import functools
import http.server
import re
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from hub import published_weights
from networks import spec_of
from safetensors.numpy import load_file, save_file
from strict_bucket import strict_bucket

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.models.statistics import Statistics
from shardline.models.weights.restore import restore
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Records
from shardline.training.design import design_network

PIXELS = np.random.default_rng(0).uniform(0, 255, (1, 64, 96, 3)).astype(np.float32)
SCALED = ((PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)


def weights(location, name=None):
    return find_weights(ModelSettings(name=name, weights=str(location)), Progress())


def restored(source, task="detection", labels=None):
    statistics = Statistics(most_boxes=1, box_sides=(16, 60), box_shapes=(1, 1, 1))
    records = Records(
        task=task,
        labels=labels or {1: "a"},
        image_size=(64, 96),
        statistics=statistics,
        splits={},
        resized=0,
        findings=[],
    )
    network = build_network(design_network(records, source))
    return network, restore(network, source)


def maps(network):
    """The backbone's feature maps for PIXELS, before the task reduces them."""
    network._reduce = lambda levels, pixels: levels
    return network.features(PIXELS)


def scramble(variables):
    rng = np.random.default_rng(1)
    for variable in variables:
        if variable.dtype.is_floating:
            variable.assign(variable * rng.uniform(0.9, 1.1, variable.shape) + rng.uniform(0, 0.001, variable.shape))


def pytorch_resnet(tensors, x):
    """timm's ResNet, spelled out with even padding."""

    def unit(x, conv, norm, stride=1):
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        edge = [kernel.shape[0] // 2] * 2
        x = tf.nn.conv2d(tf.pad(x, [[0, 0], edge, edge, [0, 0]]), kernel, stride, "VALID")
        parts = (tensors[f"{norm}.{part}"] for part in ("running_mean", "running_var", "bias", "weight"))
        return tf.nn.batch_normalization(x, *parts, 1e-5)

    x = tf.nn.max_pool2d(
        tf.pad(tf.nn.relu(unit(x, "conv1", "bn1", 2)), [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID"
    )
    for block in sorted({key[:8] for key in tensors if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        depth = 2 + (f"{block}.conv3.weight" in tensors)
        y = x
        for n in range(1, depth + 1):
            y = unit(tf.nn.relu(y), f"{block}.conv{n}", f"{block}.bn{n}", stride if n == depth - 1 else 1)
        if f"{block}.downsample.0.weight" in tensors:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = tf.nn.relu(x + y)
    return x


@pytest.mark.parametrize("name", ["resnet18", pytest.param("resnet50", marks=pytest.mark.heavy)])
def test_hub_weights_compute_what_timm_computes(name):
    source = weights("imagenet", name)
    expected = pytorch_resnet(load_file(source.location), SCALED)
    assert np.max(expected) > 0.5
    np.testing.assert_allclose(maps(restored(source)[0])["5"], expected, atol=2e-3)


def test_the_file_of_another_network_is_refused():
    with pytest.raises(InputError, match=r"only \d+ of the 265 variables of the resnet50 backbone"):
        restored(weights(weights("imagenet").location, "resnet50"))


@pytest.mark.parametrize(
    ("name", "block"), [("resnet18", "layer1.2.conv1"), ("mobilenetv3-small", "blocks.1.2.conv_pw")]
)
def test_the_file_of_a_deeper_network_is_refused(tmp_path, name, block):
    tensors = load_file(published_weights(name).location) | {f"{block}.weight": np.ones((8, 8, 1, 1), np.float32)}
    save_file(tensors, tmp_path / "deeper.safetensors")
    with pytest.raises(InputError, match=rf"deeper\.safetensors.*{block}.*Set model\.name"):
        restored(weights(tmp_path / "deeper.safetensors", name), "classification")


def test_only_a_network_that_keras_has_takes_its_files(tmp_path):
    (tmp_path / "notop.h5").touch()
    assert weights(tmp_path / "notop.h5", "efficientdet-d1").backbone == "efficientnet-b1"
    with pytest.raises(InputError, match=r"mobilenetv3-small takes its weights from timm's \.safetensors"):
        weights(tmp_path / "notop.h5", "mobilenetv3-small")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "name", "backbone"),
    [
        ("classification", "mobilenetv2", "mobilenetv2"),
        ("classification", "mobilenetv2", "timm-mobilenetv2"),
        ("detection", "efficientdet-d0", "efficientnet-b0"),
    ],
)
def test_a_stored_model_goes_on_with_its_own_layers_whether_keras_or_timms(tmp_path, task, name, backbone):
    earlier = build_network(spec_of(task, name, labels={1: "a"}, backbone=backbone))
    scramble(tf.nest.flatten(earlier.variables))
    save_model(earlier, str(tmp_path))
    ModelCard(spec=earlier.spec, settings={}).attach(str(tmp_path))
    network, message = restored(weights(tmp_path), task)
    assert network.spec == earlier.spec
    assert re.search(r"(\d+) of \1 above it", message)
    before, after = (net.outputs(net.features(PIXELS)) for net in (earlier, network))
    np.testing.assert_array_equal(after["logits"], before["logits"])


@pytest.mark.parametrize(
    ("name", "application"),
    [
        ("mobilenetv2", "MobileNetV2"),
        pytest.param("xception", "Xception", marks=pytest.mark.heavy),
        pytest.param("efficientnet-b0", "EfficientNetB0", marks=pytest.mark.heavy),
    ],
)
def test_a_keras_weights_file_gives_keras_own_features(tmp_path, name, application):
    original = getattr(keras.applications, application)(include_top=False, weights=None, input_shape=(None, None, 3))
    # Keras' EfficientNet divides by 255 itself, and by ImageNet's deviation only once it has its published weights.
    scaled = SCALED * 255 if name.startswith("efficientnet") else PIXELS / 127.5 - 1
    for layer in original.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0  # or the signal would fade to nothing on its way through random weights
    original(scaled, training=True)
    original.save_weights(tmp_path / "notop.h5")
    expected = original(scaled)
    network, message = restored(weights(tmp_path / "notop.h5", name), "classification")
    assert np.max(expected) > 0.5 and "of the backbone" in message
    np.testing.assert_allclose(maps(network)["5"], expected, atol=0.05)


def garden_retinanet(folder, backbone):
    """A checkpoint as Model Garden's own trainer writes it."""
    from official.vision.configs import decoders, retinanet
    from official.vision.modeling import factory

    config = retinanet.RetinaNet(
        num_classes=7,
        backbone=backbone,
        decoder=decoders.Decoder(type="fpn", fpn=decoders.FPN(num_filters=32)),
        head=retinanet.RetinaNetHead(num_convs=3, num_filters=24),
    )
    config.norm_activation.use_sync_bn = False
    config.norm_activation.norm_epsilon = 1e-5
    model = factory.build_retinanet(keras.layers.InputSpec(shape=[None, 64, 96, 3]), config)
    model(SCALED, training=True)
    scramble(model.weights)
    tf.train.Checkpoint(model=model, **model.checkpoint_items).write(str(folder / "ckpt-9"))
    return model


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    from official.vision.configs import backbones

    folder = tmp_path_factory.mktemp("garden")
    return folder, garden_retinanet(folder, backbones.Backbone(type="resnet", resnet=backbones.ResNet(model_id=18)))


def test_a_model_garden_detector_is_restored_all_but_its_class_head(garden):
    folder, original = garden
    network, message = restored(weights(folder))
    top = len(network.variables["top"])
    assert f"all 105 of the backbone, {top - 2} of {top} above it" in message
    np.testing.assert_allclose(maps(network)["5"], original.backbone(SCALED)["5"], rtol=1e-3, atol=1e-3)
    for ours, theirs in zip(network.decoder.weights, original.decoder.weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(network.head._box_regressor.kernel, original.head._box_regressor.kernel)
    assert network.class_variables[1].shape == [9]


@pytest.mark.heavy
def test_a_model_garden_mobilenet_is_restored(tmp_path):
    from official.vision.configs import backbones

    original = garden_retinanet(tmp_path, backbones.Backbone(type="mobilenet", mobilenet=backbones.MobileNet()))
    network, _ = restored(weights(tmp_path / "ckpt-9", "mobilenetv2"))
    for ours, theirs in zip(network.backbone.weights, original.backbone.weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_checkpoint_of_another_backbone_is_refused(garden):
    with pytest.raises(InputError, match=r"Set model\.name"):
        restored(weights(garden[0] / "ckpt-9.index", "resnet50"))


def test_an_archive_is_downloaded_once_and_unpacked(garden, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.make_archive(tmp_path / "retinanet", "tar", garden[0])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/retinanet.tar"
        first = weights(address)
        with pytest.raises(InputError, match=r"could not be downloaded.*404"):
            weights(address + ".gz")
        server.shutdown()
    assert first == weights(address)
    assert first.identity == weights(garden[0]).identity


def test_a_checkpoint_in_a_bucket_is_restored(garden, tmp_path):
    with strict_bucket(tmp_path / "cache") as bucket:
        storage.copy_folder(str(garden[0]), f"{bucket.location}/zoo")
        source = weights(f"{bucket.location}/zoo/ckpt-9")
        assert source.identity == weights(f"{bucket.location}/zoo").identity == weights(garden[0]).identity
        assert "all 105 of the backbone" in restored(source)[1]


def test_an_object_detection_api_checkpoint_names_the_alternative(tmp_path):
    model = tf.train.Checkpoint(_feature_extractor=tf.train.Checkpoint(kernel=tf.Variable(1.0)))
    tf.train.Checkpoint(model=model).write(str(tmp_path / "ckpt-0"))
    with pytest.raises(InputError, match=r"Object Detection API checkpoint.*model\.weights=imagenet"):
        restored(weights(tmp_path / "ckpt-0"))


def test_an_earlier_model_keeps_what_it_knew_of_its_classes(tmp_path):
    earlier = build_network(spec_of(labels={1: "cat", 2: "dog"}))
    scramble(tf.nest.flatten(earlier.variables))
    save_model(earlier, str(tmp_path))
    ModelCard(spec=earlier.spec, settings={}).attach(str(tmp_path))
    network, _ = restored(weights(tmp_path), labels={1: "ant", 2: "bee", 3: "dog"})
    before, after = (net.outputs(net.features(PIXELS)) for net in (earlier, network))
    np.testing.assert_allclose(after["offsets"], before["offsets"], atol=1e-5)
    np.testing.assert_allclose(after["logits"][..., 2], before["logits"][..., 1], atol=1e-5)
    assert not np.allclose(after["logits"][..., 0], before["logits"][..., 0], atol=1e-3)


def test_without_network_or_cache_the_message_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [sys.executable, "-c", "from shardline.cli.main import main; main()", "run", ".", "--root", "runs"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "model.safetensors" in done.stderr and "model.weights=PATH" in done.stderr
    assert not (tmp_path / "runs").exists()
