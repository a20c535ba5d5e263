"""Opening exported files: a classifier that names the strongest colour stands for a real export."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

import shardline
from shardline.inference.batches import BATCH_SIZE
from shardline.inference.exports.files import write_onnx, write_openvino
from shardline.inference.exports.graphs import as_model
from shardline.models.card import ModelCard
from shardline.models.spec import NetworkSpec

LABELS = {0: "red", 1: 'grün & "<b>"', 2: "blue"}
SPEC = NetworkSpec(task="classification", name="resnet18", backbone="resnet18", labels=LABELS, image_size=(8, 8))
CARD = ModelCard(spec=SPEC, settings={})
GREEN = np.full([5, 7, 3], (0, 200, 0), np.uint8)
HOST_PROGRAM = """
import json, os, sys
import numpy as np
import shardline
before = dict(os.environ)
labels = [shardline.load(file).predict(np.full([5, 7, 3], (0, 0, 9), np.uint8)).label for file in sys.argv[1:]]
print(json.dumps([labels, "tensorflow" in sys.modules, dict(os.environ) == before]))
"""
INTERRUPTED_PROGRAM = """
import gc, signal, sys
import shardline
signal.signal(signal.SIGINT, signal.default_int_handler)
models = [shardline.load(sys.argv[1]) for _ in range(2)]
while models:
    del models[0]
    gc.collect()
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("interrupted")
"""


def strongest_colour():
    nodes = [
        helper.make_node("Cast", ["image"], ["values"], to=TensorProto.FLOAT),
        helper.make_node("Constant", [], ["axes"], value_ints=[1, 2]),
        helper.make_node("ReduceMean", ["values", "axes"], ["means"], keepdims=0),
        helper.make_node("Softmax", ["means"], ["probabilities"]),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.UINT8, ["batch", "height", "width", 3])
    probabilities = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 3])
    return helper.make_graph(nodes, "colours", [image], [probabilities])


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "Modèles 1"
    write_onnx(strongest_colour(), CARD, str(folder / "model.onnx"))
    write_openvino(strongest_colour(), CARD, str(folder / "model.xml"))
    return folder


@pytest.mark.parametrize("name", ["model.onnx", "model.xml"])
def test_the_file_carries_its_labels(folder, name):
    assert shardline.load(folder / name).predict(GREEN).label == LABELS[1]


@pytest.mark.parametrize(("thresholds", "found"), [({}, {1: 1}), ({0: 0, 1: 0.5, 2: 0.5}, {0: 0, 1: 1})])
def test_the_example_names_a_classifiers_answer_or_each_label_that_reaches_its_threshold(folder, thresholds, found):
    write_onnx(strongest_colour(), CARD.model_copy(update={"thresholds": thresholds}), str(folder / "model.onnx"))
    Image.fromarray(GREEN).save(folder / "green.png")
    command = [sys.executable, "-Xutf8", Path(__file__).parents[3] / "examples/predict.py", "model.onnx", "green.png"]
    expected = "".join(f"{LABELS[key]} {score}.000\n" for key, score in found.items())
    assert subprocess.check_output(command, cwd=folder, encoding="utf-8") == expected


@pytest.mark.parametrize("name", ["model.onnx", "model.xml"])
def test_full_batches_of_several_sizes_keep_their_order(folder, name):
    rng = np.random.default_rng(0)
    colours = rng.integers(3, size=2 * BATCH_SIZE + 3)
    images = [np.full([*rng.integers(2, 40, 2), 3], 200 * np.eye(3)[colour], np.uint8) for colour in colours]
    found = shardline.load(folder / name).predict(images)
    assert [result.label for result in found] == [LABELS[colour] for colour in colours]


@pytest.mark.parametrize("count", [1, BATCH_SIZE])
@pytest.mark.parametrize(("name", "write"), [("model.onnx", write_onnx), ("model.xml", write_openvino)])
def test_a_model_goes_on_after_a_run_that_failed(tmp_path, name, write, count):
    graph = strongest_colour()
    graph.node[0].input[0] = "rows_of_7"
    graph.node.insert(0, helper.make_node("Reshape", ["image", "shape"], ["rows_of_7"]))
    graph.node.insert(0, helper.make_node("Constant", [], ["shape"], value_ints=[1, -1, 7, 3]))
    write(graph, CARD, str(tmp_path / name))
    model = shardline.load(tmp_path / name)
    for _ in range(2):
        with pytest.raises(Exception, match=r"(?i)reshape"):
            model.predict([GREEN[:, :6], *(count - 1) * [GREEN]])
        assert [result.label for result in model.predict(count * [GREEN])] == count * [LABELS[1]]


def test_loading_imports_no_tensorflow_and_leaves_no_trace_of_telemetry(folder, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    # Both runtimes keep quiet by themselves where they see a CI variable.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = [sys.executable, "-c", HOST_PROGRAM, folder / "model.onnx", folder / "model.xml"]
    done = subprocess.run(command, env=environment | {"HOME": str(home)}, capture_output=True, text=True, cwd=home)
    assert done.stderr == ""
    assert json.loads(done.stdout) == [["blue", "blue"], False, True]
    assert list(home.iterdir()) == []


def test_ctrl_c_does_not_crash_a_program_that_has_freed_its_models(folder):
    command = [sys.executable, "-c", INTERRUPTED_PROGRAM, folder / "model.xml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "interrupted\n")


@pytest.mark.parametrize("kept_share", [0, 0.5])
@pytest.mark.parametrize(("cut", "opened"), [("model.onnx",) * 2, ("model.xml",) * 2, ("model.bin", "model.xml")])
def test_a_file_that_was_cut_off_is_named(folder, cut, opened, kept_share):
    content = (folder / cut).read_bytes()
    (folder / cut).write_bytes(content[: int(kept_share * len(content))])
    with pytest.raises(shardline.InputError, match=f"{opened}: the exported model is damaged"):
        shardline.load(folder / opened)


def test_a_missing_companion_is_named(folder):
    (folder / "model.bin").unlink()
    with pytest.raises(shardline.InputError, match=r"model\.bin: the model's weights are missing"):
        shardline.load(folder / "model.xml")
    (folder / "model.tflite").write_bytes(b"TFL3")
    with pytest.raises(shardline.InputError, match=r"model\.tflite\.json: the model's labels are missing"):
        shardline.load(folder / "model.tflite")
    CARD.write(str(folder / "model.tflite.json"))
    with pytest.raises(shardline.InputError, match=r"model\.tflite: the exported model is damaged"):
        shardline.load(folder / "model.tflite")


def test_a_model_from_another_tool_is_refused(tmp_path):
    (tmp_path / "other.onnx").write_bytes(as_model(strongest_colour()).SerializeToString())
    with pytest.raises(shardline.InputError, match="no Shardline metadata"):
        shardline.load(tmp_path / "other.onnx")


@pytest.mark.parametrize(
    ("name", "module", "package"), [("model.onnx", "onnxruntime", "'.[onnx]'"), ("model.xml", "openvino", "openvino")]
)
def test_a_missing_runtime_gives_the_install_command(folder, monkeypatch, name, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(shardline.InputError, match=rf"{module} is not installed.*pip install {re.escape(package)}$"):
        shardline.load(folder / name)
