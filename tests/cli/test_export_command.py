"""Exporting the detector that the first release published, and using the files."""

import json
import os
import re
import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import typer
from command import as_json
from typer.testing import CliRunner

import shardline
from shardline.cli.commands.model import export
from shardline.inference.runtimes.extras import NO_TELEMETRY

CHECKOUT = Path(__file__).parents[2]
MODEL = "root/serving/squares"
LOADS_WITHOUT_TENSORFLOW = """
import sys, shardline
print(len(shardline.load(sys.argv[1]).predict("image.jpg").labels), "tensorflow" in sys.modules)
"""


def export_here(*arguments):
    """The command's output, without a second import of TensorFlow. Input errors are raised."""
    app = typer.Typer()
    app.command()(export)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(CHECKOUT / "tests/stored_roots/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def onnx_result(home):
    return as_json("export", MODEL, "--out", "model.onnx", "--data", "squares", cwd=home)


@pytest.fixture(scope="module")
def expected(home):
    """The SavedModel's answer for the image in which it finds the most, which is copied to image.jpg."""
    files = sorted(home.glob("squares/*.jpg"))
    results = shardline.load(home / MODEL).predict(files)
    file, found = max(zip(files, results, strict=True), key=lambda pair: len(pair[1].labels))
    (home / "image.jpg").write_bytes(file.read_bytes())
    assert found.labels
    return found


@pytest.mark.heavy
def test_the_onnx_file_scores_as_the_saved_model_does(home, onnx_result):
    assert onnx_result["saved_model"]["score"] > 0.1
    assert onnx_result["onnx"]["score"] == pytest.approx(onnx_result["saved_model"]["score"], abs=0.005)
    assert onnx_result["onnx"]["bytes"] == (home / "model.onnx").stat().st_size


@pytest.mark.heavy
def test_the_manuals_program_needs_only_onnxruntime_numpy_and_pillow(home, onnx_result, expected, tmp_path):
    python = tmp_path / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    packages = [f"{name}=={version(name)}" for name in ("onnxruntime", "numpy", "pillow")]
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", "--no-deps"]
    subprocess.run([*install, *packages], check=True)

    manual = (CHECKOUT / "docs/export.md").read_text(encoding="utf-8")
    [program] = re.findall(r"```python\n(import json.*?)```", manual, re.DOTALL)
    output = subprocess.check_output([python, "-I", "-c", program], cwd=home, env=os.environ | NO_TELEMETRY, text=True)
    rows = np.array([line.split() for line in output.splitlines()])
    assert rows[:, 0].tolist() == list(expected.labels)
    np.testing.assert_allclose(rows[:, 1].astype(float), expected.scores, atol=0.005)
    boxes = rows[:, [3, 2, 5, 4]].astype(float) * ([expected.width, expected.height] * 2)
    np.testing.assert_allclose(boxes, expected.boxes, atol=0.5)


@pytest.mark.heavy
def test_the_openvino_table_names_both_files(home, monkeypatch):
    monkeypatch.chdir(home)
    printed = export_here(MODEL, "--format", "openvino", "--quantize", "float16", "--data", "squares")
    rows = re.findall(r"^(?:SavedModel|OpenVINO float16) +(\S+) +\S+ +(\S+) MB +\S+ ms", printed, re.MULTILINE)
    (saved_score, _), (score, size) = np.array(rows, float)
    assert score == pytest.approx(saved_score, abs=0.005)
    assert size == pytest.approx(sum(file.stat().st_size for file in home.glob("model-float16.*")) / 1e6, abs=0.05)
    assert 'element_type="f16"' in Path("model-float16.xml").read_text()
    assert "Wrote model-float16.xml; its weights are in model-float16.bin" in printed


@pytest.mark.heavy
def test_a_tflite_file_of_any_name_is_written_and_loads_without_tensorflow(home, expected, monkeypatch):
    monkeypatch.chdir(home)
    result = json.loads(export_here(MODEL, "--out", "model.lite", "--data", "squares", "--json"))
    assert result["tflite"]["score"] == pytest.approx(result["saved_model"]["score"], abs=0.02)
    Path("model.lite").rename("model.tflite")
    Path("model.lite.json").rename("model.tflite.json")
    output = subprocess.check_output([sys.executable, "-c", LOADS_WITHOUT_TENSORFLOW, "model.tflite"], text=True)
    assert output.split() == [str(len(expected.labels)), "False"]


@pytest.mark.parametrize(("kind", "module"), [("onnx", "tf2onnx"), ("openvino", "openvino"), ("openvino", "onnx")])
def test_a_missing_library_gives_the_install_command(monkeypatch, kind, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(shardline.InputError, match=rf"^{module} is not installed.*pip install '\.\[{kind}\]'"):
        export_here(MODEL, "--format", kind)


def test_a_name_that_would_not_load_is_refused(tmp_path):
    with pytest.raises(shardline.InputError, match=r"model\.bin: .* ends in \.xml"):
        export_here(MODEL, "--format", "openvino", "--out", tmp_path / "model.bin")
