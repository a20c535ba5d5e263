"""A model that was loaded before a fork works in the child, or says at once that it cannot."""

import subprocess
import sys

import pytest
from networks import spec_of
from square_finder import save, square
from typer.testing import CliRunner

from shardline.cli.main import app
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.networks.build import build_network

FORKING_PROGRAM = """
import os, signal, sys
import numpy as np
import shardline

images = 8 * [np.full([64, 64, 3], (0, 200, 0), np.uint8)]
model = shardline.load(sys.argv[1])
score = model.predict(images)[-1].score
if not os.fork():
    signal.alarm(60)
    for get_model in (lambda: model, lambda: shardline.load(sys.argv[1])):
        try:
            print("same" if get_model().predict(images)[-1].score == score else "different")
        except shardline.ShardlineError as error:
            print("refused" if "forked" in str(error) else error)
    sys.exit()
print(os.wait()[1], model.predict(images)[-1].score == score)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    spec = spec_of("classification", size=(32, 32), labels={1: "cat", 2: "dog"})
    save_model(build_network(spec), str(folder / "1"))
    ModelCard(spec=spec, settings={}).attach(str(folder / "1"))
    for label, colour in zip(spec.labels.values(), ("red", "blue"), strict=True):
        save(folder / "data" / label / "1.png", square(colour))
    return folder


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("export", "name", "answer"),
    [
        (None, "1", "refused"),
        ("openvino", "m.xml", "refused"),
        ("onnx", "m.onnx", "same"),
        ("tflite", "m.tflite", "same"),
    ],
)
def test_a_fork_gets_an_answer_or_an_error_and_can_exit(folder, export, name, answer):
    if export:
        arguments = ["export", folder / "1", "--format", export, "--out", folder / name, "--data", folder / "data"]
        assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    done = subprocess.run([sys.executable, "-c", FORKING_PROGRAM, folder / name], capture_output=True, text=True)
    assert done.stdout.splitlines() == [answer, answer, "0 True"], done.stderr
