"""One segmenter, trained once through the installed command, then used, exported, audited and made small."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from command import as_json, assignments
from networks import run_stages
from PIL import Image, ImageDraw
from shape_data import shapes_image, write_outlined_shapes

import shardline
from shardline.core.progress import Progress
from shardline.tools.model.export import export_model

SETTINGS = {"data.task": "segmentation", "model.image_size": 96, "train.steps": 150, "train.batch_size": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("masks")
    data = home / "shapes"
    write_outlined_shapes(data, count=84)
    result = as_json("run", data, "--root", home / "root", *assignments(SETTINGS))
    return SimpleNamespace(data=data, root=home / "root", result=result, model=result["model"])


def test_it_learns_masks_and_scores_them_beside_its_boxes(run, tmp_path):
    scores = run.result["metrics"]["eval"]
    assert run.result["metric"] == "mask_AP50"
    assert min(scores["mask_AP50"], scores["AP50"]) > 0.9
    assert scores["mask_AP"] > 0.6
    assert run.result["intervals"]["eval"].keys() == scores.keys()
    evaluated = shardline.evaluate(run.model, run.data, report=tmp_path / "report.html").to_dict()
    assert list(evaluated["metrics"].values()) == [pytest.approx(scores, abs=1e-3)]


def test_a_mask_follows_the_shape_in_an_image_of_another_size_and_not_its_box(run):
    image, [outline] = shapes_image(1000, ["triangle"], 200)
    canvas = Image.new("RGB", (260, 200), (110, 110, 110))
    canvas.paste(image)
    drawn = Image.new("1", canvas.size)
    ImageDraw.Draw(drawn).polygon((outline * 200).ravel().tolist(), 1)
    found = shardline.load(run.model).predict(canvas)
    mask, true = found.masks[0], np.asarray(drawn)
    assert found.label == "triangle"
    assert (mask & true).sum() / (mask | true).sum() > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"model.tiles": 64}, "mask's parts could not be joined"), ({"model.name": "resnet18"}, "no segmentation model")],
)
def test_what_cannot_give_masks_is_refused(run, tmp_path, settings, message):
    with pytest.raises(shardline.InputError, match=message):
        run_stages(run.data, tmp_path, SETTINGS | settings, until="trainer")


@pytest.mark.heavy
@pytest.mark.parametrize(("format_name", "file"), [("onnx", "m.onnx"), ("openvino", "m.xml"), ("tflite", "m.tflite")])
def test_an_export_has_the_same_masks_and_finds_the_same_images_unfamiliar(run, tmp_path, format_name, file):
    result = export_model(run.model, format_name, None, str(tmp_path / file), None, Progress())
    assert result.exported.figures == pytest.approx(result.saved_model.figures, abs=0.005)
    images = [shapes_image(1000, ["triangle"], 96)[0], Image.new("RGB", (96, 96), "white")]
    assert [found.unfamiliar for found in shardline.load(tmp_path / file).predict(images)] == [False, True]


@pytest.mark.heavy
def test_a_student_learns_masks_also_from_unlabelled_images_and_is_compared_by_them(run, tmp_path):
    write_outlined_shapes(tmp_path / "more", count=16, start=500)
    shutil.copytree(run.root, tmp_path / "root")
    small = {"preset": "small", "model.name": "dense-mobilenetv3-small", "data.unlabelled": tmp_path / "more/images"}
    _, done = run_stages(
        run.data, tmp_path / "root", SETTINGS | small | {"data.unlabelled": str(small["data.unlabelled"])}
    )
    assert done["evaluator"].metrics["eval"]["mask_AP50"] > 0.5
    assert list(done["evaluator"].comparisons[0].overall.other_metrics) == ["mask_AP"]


@pytest.mark.heavy
def test_the_audit_finds_an_outline_that_does_not_fit_inside_a_right_box(run, tmp_path):
    data = shutil.copytree(run.data, tmp_path / "shapes")
    label = data / "labels/img7.txt"
    [[name, *numbers]] = map(str.split, label.read_text().splitlines())
    points = np.array(numbers, float).reshape(-1, 2)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    thin_corner = [left, top, right, top, right, top + 0.03, left + 0.03, top + 0.03, left + 0.03, bottom, left, bottom]
    label.write_text(" ".join([name, *map(str, thin_corner)]))
    settings = SETTINGS | {"train.steps": 300}
    first = shardline.audit(data, root=tmp_path / "root", settings=settings, report=tmp_path / "a.html").suspects[0]
    assert (first.file, first.kind) == ("images/img7.jpg", "loose_mask")


@pytest.mark.heavy
def test_its_step_compiles_as_for_a_gpu(tmp_path):
    write_outlined_shapes(tmp_path / "shapes", count=12, side=64)
    settings = SETTINGS | {"model.name": "dense-resnet18", "model.image_size": 64, "train.steps": 12}
    script = Path(__file__).parents[1] / "support/pretend_gpu.py"
    command = [sys.executable, script, tmp_path / "shapes", tmp_path / "root", json.dumps(settings), "{}"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    [losses] = json.loads(printed.splitlines()[-1])["losses"]
    assert 0 < losses[-1] < losses[0]
