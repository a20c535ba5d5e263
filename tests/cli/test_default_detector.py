"""DINOv2's detector, which most data gets by default. The small images of the other runs choose a ResNet."""

import pytest
from command import as_json, assignments
from networks import write_squares

# Loading, tracing and converting take nearly all the time, so fewer steps or pixels would save little.
SETTINGS = {"model.name": "dinov2-small", "model.image_size": 96, "train.steps": 60}


def test_it_learns_and_its_onnx_export_agrees(tmp_path):
    data = write_squares(tmp_path / "squares", count=30)
    run = as_json("run", data, *assignments(SETTINGS), cwd=tmp_path)
    scores = run["metrics"]["eval"]
    assert scores["AP50"] > 0.9

    export = as_json("export", run["model"], "--format", "onnx", cwd=tmp_path)
    assert export["onnx"]["figures"] == pytest.approx({"AP50": scores["AP50"], "AP": scores["AP"]}, abs=0.01)
