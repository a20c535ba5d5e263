"""One detector, trained once through the installed command, and all that is done with it afterwards."""

import html
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from command import as_json, shardline
from networks import write_squares
from PIL import ExifTags, Image

from shardline import run as run_pipeline
from shardline.core.data.dataset import read_examples
from shardline.tasks import TASKS

ODD_NAME = "<script>alert(1)</script> [bold]&"
SETTINGS = ["--set", "train.steps=100", "--set", "model.image_size=96"]
PLAIN_TENSORFLOW = """
import json, sys, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
outputs = serve(image_bytes=tf.stack([tf.io.read_file(name) for name in sys.argv[2:]]))
print(json.dumps({name: values.numpy().tolist() for name, values in outputs.items()}))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("python3 {{$}} ü")  # kfp.local rewrites such text in its arguments
    data = write_squares(home / "squares", count=60, names=("blue", ODD_NAME))
    (data / "label_map.pbtxt").write_text(f'item {{ id: 3 name: "blue" }} item {{ id: 7 name: "{ODD_NAME}" }}')
    Image.new("RGB", (32, 32)).save(data / "<img src=x onerror=alert(2)>.jpg")
    done = shardline("run", "squares", *SETTINGS, "--json", cwd=home)
    result = json.loads(done.stdout)
    examples = read_examples(f"{result['stages']['example_gen']['path']}/examples.jsonl")
    held_out = [example for example in examples if example.split == "eval"]
    return SimpleNamespace(
        home=home, data=data, log=done.stderr, result=result, model=result["model"], held_out=held_out
    )


def test_it_learns_and_publishes_without_framework_noise(run):
    result = run.result
    assert result["blessed"]
    assert result["metrics"]["eval"]["AP50"] > 0.9
    assert run.model == str(run.home / "shardline-runs/serving/squares/1")
    assert (result["task"], result["classes"]) == ("detection", ["blue", ODD_NAME])
    assert (result["images"], result["boxes"]) == (60, 60)
    assert list(result["stages"]) == ["example_gen", "transform", "trainer", "evaluator"]
    assert Path(result["stages"]["evaluator"]["path"], "BLESSED").exists()
    first_words = {line.split()[0] for line in run.log.splitlines()}
    assert first_words <= {"Weights", "ExampleGen", "Transform", "Trainer", "Evaluator", "Pusher"}
    assert re.search(r"loss [\d.]+ +\d[\d.,]* images/s +input wait \d+%", run.log)


def test_plain_tensorflow_gives_the_reported_figure_with_the_users_ids(run):
    files = [example.source.location for example in run.held_out]
    command = [sys.executable, "-c", PLAIN_TENSORFLOW, run.model, *files]
    outputs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert set(outputs) == {"detection_boxes", "detection_scores", "detection_classes", "num_detections"}
    assert {classes[0] for classes in outputs["detection_classes"]} == {3, 7}
    predictions = TASKS["detection"].read_outputs(outputs)
    scores = TASKS["detection"].score(run.held_out, predictions, {3: "blue", 7: ODD_NAME})
    assert scores.overall == pytest.approx(run.result["metrics"]["eval"], abs=1e-3)


def test_the_report_stands_alone_and_keeps_text_as_text(run):
    page = Path(run.result["report"]).read_text()
    assert ODD_NAME in html.unescape(page)
    assert "onerror=alert(2)" in page
    assert page.count("<script") == page.count("</script>") <= 2  # the gallery's entries and its code
    assert "script-src &#39;sha256-" in page
    assert "<img src=x" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    for heading in ("Precision against recall", "Confusion", "Training loss", "Time per stage", "Worst mistakes"):
        assert heading in page


def test_a_rerun_from_python_reuses_everything_and_publishes_nothing(run):
    root = run.home / "shardline-runs"
    result = run_pipeline(run.data, root=root, settings={"train.steps": 100, "model.image_size": 96}, quiet=True)
    assert all(stage.reused for stage in result.stages.values())
    assert (result.model, result.metrics) == (run.model, run.result["metrics"])
    assert [folder.name for folder in (root / "serving/squares").iterdir()] == ["1"]


@pytest.mark.heavy
def test_each_stage_runs_alone_once_the_earlier_ones_have(run):
    arguments = ["squares", "--run-id", "by-hand", *SETTINGS]
    assert "shardline stage example_gen" in shardline("stage", "trainer", *arguments, cwd=run.home, status=2).stderr
    for stage in ("example_gen", "transform", "trainer", "evaluator", "pusher"):
        result = as_json("stage", stage, *arguments, cwd=run.home)
        assert result["reused"]
    assert result["path"] == run.model


def test_other_classes_under_the_same_name_are_refused(run, tmp_path):
    other = write_squares(tmp_path / "squares", count=8, names=("green", "red"))
    assert "--name" in shardline("run", other, cwd=run.home, status=2).stderr


def test_predict_turns_images_draws_them_and_prelabels_without_overwriting(run, tmp_path):
    example = run.held_out[0]
    new = tmp_path / "new"
    (new / "phone").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be turned clockwise
    Image.open(example.source.location).rotate(90, expand=True).save(new / "phone/turned.jpg", exif=exif, quality=95)
    shutil.copy(example.source.location, new / "labelled.jpg")
    (new / "labelled.xml").write_text("mine")
    (new / "cut.jpg").write_bytes((new / "labelled.jpg").read_bytes()[:700])

    result = as_json("predict", Path(run.model).parent, new, "--draw", tmp_path / "drawn", "--prelabel", new, status=2)
    assert [Path(row["file"]).name for row in result["skipped"]] == ["cut.jpg"]
    assert len(result["images"]) == 2
    for row in result["images"]:
        [found] = row["predictions"]
        assert (row["height"], row["width"], found["id"]) == (72, 96, example.boxes[0].label)
        np.testing.assert_allclose(found["box"], example.boxes[0][:4], atol=0.08)
    assert Image.open(tmp_path / "drawn/phone/turned.jpg").size == (96, 72)
    assert (new / "labelled.xml").read_text() == "mine"

    unchecked = shardline("evaluate", run.model, new / "phone", cwd=tmp_path, status=2)
    assert "pre-labels that nobody has checked" in unchecked.stderr
    assert "--draw" in shardline("predict", run.model, new / "labelled.jpg", "--draw", new, status=2).stderr


def test_evaluate_scores_new_data_by_class_name(run, tmp_path):
    data = write_squares(tmp_path / "new", count=12, names=("blue", "red"), seed=5)
    result = as_json("evaluate", run.model, data, cwd=tmp_path)
    assert result["per_class"]["all"]["blue"]["AP50"] > 0.9
    assert [result["per_class"]["all"][name]["AP50"] for name in ("red", ODD_NAME)] == [0, None]
    assert "n/a" in (tmp_path / "report.html").read_text()
    low, high = result["intervals"]["all"]["AP50"]
    assert low < result["metrics"]["all"]["AP50"] < high
    assert "few_eval_images" in [advice["kind"] for advice in result["advice"]]


@pytest.mark.parametrize(
    ("quantize", "tolerance", "size_share"),
    [
        pytest.param(None, 0.01, 1, marks=pytest.mark.heavy),
        pytest.param("float16", 0.01, 0.55, marks=pytest.mark.heavy),
        ("int8", 0.03, 0.3),
    ],
)
def test_a_tflite_export_scores_as_the_saved_model_does(run, tmp_path, quantize, tolerance, size_share):
    options = ["--quantize", quantize] if quantize else []
    result = as_json("export", run.model, "--format", "tflite", *options, cwd=tmp_path)
    saved = result["saved_model"]
    lite = result["tflite"]
    assert saved["score"] == pytest.approx(run.result["metrics"]["eval"]["AP50"])
    assert lite["score"] == pytest.approx(saved["score"], abs=tolerance)
    assert Path(lite["path"]).stat().st_size == lite["bytes"] < size_share * saved["bytes"]


@pytest.mark.heavy
def test_profile_names_the_bottleneck_and_a_setting(run):
    done = shardline("profile", "squares", *SETTINGS, "--set", "train.memory_budget_mb=0", "--json", cwd=run.home)
    result = json.loads(done.stdout)
    assert "tensorflow/core" not in done.stderr
    rates = result["images_per_second"]
    assert list(rates) == ["read", "decode", "augment", "train_step"]
    assert (result["caching"], result["bottleneck"]) == ("nothing", min(rates, key=rates.get))
    assert result["accelerator_images_per_second"] > 0
    assert re.search(r"(model|train)\.\w+", result["advice"])


def test_a_model_that_learned_nothing_exits_3_and_leaves_serving_alone(run):
    settings = ["--set", "train.steps=1", "--set", "train.learning_rate=1e-9", "--set", "model.image_size=96"]
    done = shardline("run", "squares", *settings, cwd=run.home, status=3)
    assert "Not published" in done.stdout
    assert re.search(r"Transform +reused", done.stderr)
    assert [folder.name for folder in Path(run.model).parent.iterdir()] == ["1"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "no such folder"),
        ([".", "--set", "train.step=5"], "train.steps"),
        ([".", "--set", "model.name=resnet15"], "Did you mean resnet"),
        ([".", "--set", "model.weights=missing.h5"], "missing.h5"),
        ([".", "--name", "../up"], "--name"),
        ([".", "--preset", "quick"], "accurate"),
    ],
)
def test_mistakes_are_found_before_anything_is_written(tmp_path, arguments, cause):
    assert cause in shardline("run", *arguments, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())
