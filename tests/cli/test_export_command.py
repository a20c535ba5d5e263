"""Exporting the detector that the first release published, and using the files."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import typer
from browser import chromium, open_page
from command import as_json
from loopback import free_port
from PIL import Image
from playwright.sync_api import expect
from processes import listens, started, wait_until
from typer.testing import CliRunner
from videos import save_video

import shardline
from shardline.cli.commands.model import export

CHECKOUT = Path(__file__).parents[2]
MODEL = "root/serving/squares"
PRINTS_ONEDNN_AS_TENSORFLOW_LOADS = """
import os, sys, shardline
terminal = os.dup(1)
def report(event, arguments):
    if event == "import" and arguments[0] == "tensorflow.python":
        os.write(terminal, repr(os.environ.get("TF_ENABLE_ONEDNN_OPTS")).encode())
        os._exit(0)
sys.addaudithook(report)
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


def assert_lines_say(lines, expected):
    """Each has a label, a score and a box in pixels."""
    rows = np.array([line.split() for line in lines])
    assert rows[:, 0].tolist() == list(expected.labels)
    np.testing.assert_allclose(rows[:, 1].astype(float), expected.scores, atol=0.005)
    np.testing.assert_allclose(rows[:, 2:].astype(float), expected.boxes, atol=0.5)


def new_environment(folder, *requirements):
    """Its folder of programs. It holds only what is named."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", *requirements], check=True)
    return folder / "bin"


@pytest.mark.heavy
def test_the_example_needs_only_onnxruntime_numpy_and_pillow(home, onnx_result, expected, tmp_path):
    packages = [f"{name}=={version(name)}" for name in ("onnxruntime", "numpy", "pillow")]
    python = new_environment(tmp_path, "--no-compile", *packages) / "python"
    command = [python, "-I", CHECKOUT / "examples/predict.py", "model.onnx", "image.jpg"]
    assert_lines_say(subprocess.check_output(command, cwd=home, text=True).splitlines(), expected)


@pytest.mark.heavy
def test_the_example_page_runs_the_model_in_a_browser(home, onnx_result, expected, tmp_path):
    site = shutil.copytree(CHECKOUT / "examples/browser", tmp_path / "site")
    shutil.copy(home / "model.onnx", site)
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=site, check=True)
    port = free_port()
    with started(sys.executable, "-m", "http.server", "--bind=127.0.0.1", f"--directory={site}", port) as server:
        wait_until(lambda: listens(port), server)
        with chromium() as browser, open_page(browser, f"http://127.0.0.1:{port}") as page:
            expect(page.get_by_role("status")).to_have_text("Choose an image.", timeout=120_000)
            page.set_input_files("input", home / "image.jpg")
            expect(page.get_by_role("status")).to_contain_text("Found", timeout=120_000)
            assert_lines_say(page.get_by_role("listitem").all_inner_texts(), expected)


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The command of the light install."""
    folder = tmp_path_factory.mktemp("light")
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "node_modules", "shardline-runs")
    clone = shutil.copytree(CHECKOUT, folder / "clone", ignore=litter)
    yield new_environment(folder / "venv", f"--requirement={clone}/requirements-serve.txt", clone) / "shardline"
    shutil.rmtree(folder)


@pytest.mark.heavy
def test_the_light_install_takes_under_500_mb(light):
    assert 100e6 < sum(file.lstat().st_blocks * 512 for file in light.parents[1].rglob("*")) < 500e6


@pytest.mark.heavy
def test_the_light_install_predicts_on_images_and_video_and_serves(light, home, onnx_result, expected, tmp_path):
    save_video(tmp_path / "clip.mp4", 3 * [np.asarray(Image.open(home / "image.jpg"))])
    outputs = ["--draw", tmp_path / "drawn", "--json"]
    printed = subprocess.check_output([light, "predict", "model.onnx", "image.jpg", *outputs], cwd=home)
    subprocess.run([light, "predict", "model.onnx", tmp_path / "clip.mp4", *outputs], cwd=home, check=True)
    assert {file.stem for file in (tmp_path / "drawn").iterdir()} == {"image", "clip"}

    port = free_port()
    with started(light, "serve", home / "model.onnx", "--port", port) as server:
        wait_until(lambda: listens(port), server)
        upload = ["curl", "--silent", "--noproxy", "*", "-F", "image=@image.jpg", f"http://127.0.0.1:{port}/predict"]
        served = subprocess.check_output(upload, cwd=home)
    for answer in (printed, served):
        [image] = json.loads(answer)["images"]
        assert [found["label"] for found in image["predictions"]] == list(expected.labels)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("command", "package"),
    [
        ("run squares", "."),
        ("check squares", "."),
        (f"predict {MODEL} image.jpg", "."),
        (f"export {MODEL} --out other.onnx", "."),
        ("predict model.onnx 0", "opencv-python-headless"),
        ("predict s3://bucket/model.onnx image.jpg", "boto3"),
    ],
)
def test_what_the_light_install_cannot_do_says_what_to_install(light, home, onnx_result, expected, command, package):
    done = subprocess.run([light, *command.split()], cwd=home, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert done.stderr.split()[-3:] == ["pip", "install", package]


@pytest.mark.heavy
def test_the_saved_model_is_timed_with_the_kernels_that_load_would_use(home):
    """On some processors, those for batches take ten times as long for one image."""
    environment = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}

    def setting_in(call):
        command = [sys.executable, "-c", PRINTS_ONEDNN_AS_TENSORFLOW_LOADS + call, MODEL]
        return subprocess.check_output(command, cwd=home, env=environment, text=True)

    exporting = setting_in("shardline.export(sys.argv[1], data='squares', isolated=False)")
    assert exporting == setting_in("shardline.load(sys.argv[1])") != ""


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
def test_a_tflite_file_of_any_name_is_written_and_loads_in_the_light_install(home, light, expected, monkeypatch):
    monkeypatch.chdir(home)
    result = json.loads(export_here(MODEL, "--out", "model.lite", "--data", "squares", "--json"))
    assert result["tflite"]["score"] == pytest.approx(result["saved_model"]["score"], abs=0.02)
    Path("model.lite").rename("model.tflite")
    Path("model.lite.json").rename("model.tflite.json")
    [image] = json.loads(subprocess.check_output([light, "predict", "model.tflite", "image.jpg", "--json"]))["images"]
    assert len(image["predictions"]) == len(expected.labels)


@pytest.mark.parametrize(
    ("kind", "module", "package"),
    [("onnx", "tf2onnx", "'.[onnx]'"), ("openvino", "openvino", "openvino"), ("openvino", "onnx", "'.[onnx]'")],
)
def test_a_missing_library_gives_the_install_command(monkeypatch, kind, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(shardline.InputError, match=rf"^{module} is not installed.*pip install {re.escape(package)}$"):
        export_here(MODEL, "--format", kind)


def test_a_name_that_would_not_load_is_refused(tmp_path):
    with pytest.raises(shardline.InputError, match=r"model\.bin: .* ends in \.xml"):
        export_here(MODEL, "--format", "openvino", "--out", tmp_path / "model.bin")
