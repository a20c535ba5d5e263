"""Each architecture with random weights: the exports, in their runtimes, answer as the SavedModel's functions do."""

import numpy as np
import onnx
import pytest
from networks import spec_of
from PIL import Image
from tensorrt_limits import tensorrt_refusals

from shardline.core.images import encode_jpeg
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.inference.batches import BATCH_SIZE
from shardline.inference.exports.conversion import convert
from shardline.inference.exports.files import write_onnx, write_openvino
from shardline.inference.runtimes import open_runtime
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.inference.runtimes.openvino import shared_core
from shardline.models.card import ModelCard
from shardline.models.familiarity import find_groups
from shardline.models.graph.preprocessing import prepare
from shardline.models.graph.saved_model import save_model
from shardline.models.graph.tiles import detect_in_tiles
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.models.sizing import resize_for
from shardline.models.tiling import Tiling
from shardline.models.weights.restore import restore
from shardline.models.weights.source import find_weights
from shardline.tasks import TASKS
from shardline.tools.model.export import FORMATS

pytestmark = pytest.mark.heavy

LABELS = {1: "a", 4: "ü <b>&"}
TILED = {"tiling": Tiling(side=96, overlap=32, whole_image=True), "max_merged_detections": 40}
SPECS = {
    "classifier": {"task": "classification"},
    "token-classifier": {"task": "classification", "name": "dinov2-small"},
    "dense": {"name": "dense-resnet18"},
    "segmenter": {"task": "segmentation", "name": "dense-resnet18"},
    "room for a crowd": {"name": "dense-resnet18", "max_detections": 3000},
    "tiled": {"name": "dense-resnet18", "size": (64, 64), "max_detections": 10, **TILED},
    "two-stage": {"name": "two-stage-resnet18"},
    "tiled two-stage": {"name": "two-stage-resnet18", "size": (64, 64), "max_detections": 10, **TILED},
    "detr": {"name": "detr-resnet-50"},
}
BEST_ROWS = 5


def blotches(height, width, seed=0):
    coarse = np.random.default_rng(seed).uniform(0, 255, (height // 16 + 1, width // 16 + 1, 3))
    return tf.image.resize(coarse, (height, width)).numpy().astype(np.uint8)


def random_network(spec):
    """Layers that start at zero would give every candidate the same score and box."""
    network = build_network(spec)
    rng = np.random.default_rng(0)
    for variable in network.variables["top"]:
        if len(variable.shape) > 1 and not variable.numpy().any():
            variable.assign(rng.normal(0, 0.02, variable.shape))
        elif variable.shape == [1]:  # a first stage's prior, under which nothing would be found
            variable.assign([0])
    for variable in network.class_variables:
        variable.assign(rng.normal(0, 0.05, variable.shape))
    pooled = network.pooled(network.features(np.stack([blotches(*spec.image_size, seed) for seed in (8, 9)])))
    network.calibration = {"groups": tf.Variable(find_groups(pooled.numpy()))}
    return network


def expected_prediction(network, image):
    spec = network.spec

    def predict(pixels, extents):
        return network.served(network.features(pixels), extents)

    if spec.tiling:
        averaged = {"novelty": tf.TensorSpec([]), "embedding": tf.TensorSpec(network.calibration["groups"].shape[1:])}
        outputs = detect_in_tiles(tf.constant(image), spec, predict, averaged)
        return TASKS[network.spec.task].read_outputs({name: values[None] for name, values in outputs.items()})[0]
    pixels, extent = prepare(tf.constant(image), resize_for(spec.task, spec.image_size))
    return TASKS[network.spec.task].read_outputs(predict(pixels[None], extent[None]))[0]


def assert_same(found, expected):
    """Rows with nearly equal scores may change places."""
    assert len(found.scores) == pytest.approx(len(expected.scores), abs=1)
    np.testing.assert_allclose(found.scores[:BEST_ROWS], expected.scores[:BEST_ROWS], atol=1e-3)
    for class_id, box in zip(expected.classes, expected.corners[:BEST_ROWS], strict=False):
        assert np.abs(found.boxes[found.classes == class_id] - box).max(axis=1).min() < 2e-3
    assert found.appearance.novelty == pytest.approx(expected.appearance.novelty, abs=1e-3)
    assert found.appearance.embedding == pytest.approx(expected.appearance.embedding, abs=1e-3)
    for row in expected.rows()[:BEST_ROWS] if expected.masks is not None else []:
        same = found.masks[np.abs(found.boxes - row[:4]).max(axis=1).argmin()]
        np.testing.assert_allclose(same.probabilities, row.mask.probabilities, atol=0.02)


def export_both(network, folder, quantize=None, calibration=()):
    card = ModelCard(spec=network.spec, settings={}, thresholds={1: 0.25})
    graph = convert(network, quantize, calibration)
    write_onnx(graph, card, str(folder / "model.onnx"))
    write_openvino(graph, card, str(folder / "model.xml"))
    runtimes = [open_runtime(str(folder / name)) for name in ("model.onnx", "model.xml")]
    assert [runtime.card for runtime in runtimes] == [card, card]
    return runtimes


@pytest.mark.parametrize("name", SPECS)
def test_both_exports_answer_as_tensorflow_does(name, tmp_path):
    network = random_network(spec_of(labels=LABELS, **SPECS[name]))
    images = [blotches(150, 210), blotches(150, 210, seed=1), blotches(50, 23)]
    expected = [expected_prediction(network, image) for image in images]
    assert all(len(prediction.scores) for prediction in expected)
    for runtime in export_both(network, tmp_path):
        for found, wanted in zip(runtime.predict(images), expected, strict=True):
            assert_same(found, wanted)

    if not network.spec.tiling:  # TensorRT cannot run the loop over tiles
        assert tensorrt_refusals(onnx.load(tmp_path / "model.onnx")) == []

    batch = np.stack(images[:2])
    session = import_onnxruntime().InferenceSession(str(tmp_path / "model.onnx"))
    names = [output.name for output in session.get_outputs()]
    compiled = shared_core().compile_model(tmp_path / "model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for outputs in (session.run(names, {"image": batch}), compiled({"image": batch}).to_tuple()):
        for found, wanted in zip(
            TASKS[network.spec.task].read_outputs(dict(zip(names, outputs, strict=True))), expected[:2], strict=True
        ):
            assert_same(found, wanted)


def test_int8_inside_the_loop_over_tiles_is_small_and_close(tmp_path):
    network = random_network(spec_of(labels=LABELS, **SPECS["tiled"]))
    tiles = [encode_jpeg(Image.fromarray(blotches(96, 96, seed))) for seed in range(1, 9)]
    image = blotches(150, 210)
    expected = expected_prediction(network, image)
    for runtime in export_both(network, tmp_path, "int8", tiles):
        [found] = runtime.predict([image])
        np.testing.assert_allclose(found.scores[:BEST_ROWS], expected.scores[:BEST_ROWS], atol=0.03)
    weight_count = sum(variable.shape.num_elements() for variable in tf.nest.flatten(network.variables))
    assert (tmp_path / "model.onnx").stat().st_size < 1.5 * weight_count


def test_a_depthwise_network_answers_alike_from_int8_weights_in_every_runtime(tmp_path):
    spec = spec_of("classification", "mobilenetv3-small", (96, 96), {i: str(i) for i in range(8)})
    network = build_network(spec)
    restore(network, find_weights(ModelSettings(name=spec.name), Progress()))
    images = [blotches(96, 96, seed) for seed in range(BATCH_SIZE)]  # enough to run side by side
    calibration = [encode_jpeg(Image.fromarray(image)) for image in images]
    expected = np.log(network.predictions(network.outputs(network.features(np.stack(images))), None)["probabilities"])

    def error_of(runtime):
        """As a share of what tells the images apart."""
        found = np.log([prediction.scores for prediction in runtime.predict(images)])
        return np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean(axis=0))

    assert max(map(error_of, export_both(network, tmp_path))) < 0.001
    exported = onnx.load(tmp_path / "model.onnx")
    assert tensorrt_refusals(exported) == []
    assert {"HardSigmoid", "Clip"} & {node.op_type for node in exported.graph.node} == {"HardSigmoid"}

    save_model(network, str(tmp_path / "1"))
    card = ModelCard(spec=spec, settings={})
    card.attach(str(tmp_path / "1"))
    for entry in FORMATS.values():
        runtime, size = entry.convert(str(tmp_path / "1"), "int8", calibration)(card, f"{tmp_path}/int8{entry.suffix}")
        assert error_of(runtime) < 0.2, entry.title
        assert size < 0.5 * exported.ByteSize(), entry.title


def test_an_image_in_which_no_tile_finds_anything(tmp_path):
    network = build_network(spec_of(**SPECS["tiled"]))
    bias = network.class_variables[1]
    bias.assign(np.full(bias.shape, -20))
    for runtime in export_both(network, tmp_path):
        assert [len(found.scores) for found in runtime.predict([blotches(150, 210), blotches(1, 1)])] == [0, 0]
