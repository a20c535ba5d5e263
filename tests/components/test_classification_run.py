"""One classifier, trained once through the installed command, then served, exported and given a new class."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from command import as_json, assignments
from networks import run_stages, write_squares
from PIL import Image

from shardline import load
from shardline.core.images import decode_pixels
from shardline.core.progress import Progress
from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.models.card import read_card
from shardline.store.root import Root
from shardline.tools.model.export import export_model, samples_from_data, samples_from_root


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("classes")
    data = write_squares(home / "colours", "classification", 60)
    (home / "map.pbtxt").write_text('item { id: 1 name: "blue" } item { id: 4 name: "red" }')
    settings = {
        "preset": "accurate",
        "model.image_size": 64,
        "train.steps": 75,
        "train.batch_size": 8,
        "data.label_map": str(home / "map.pbtxt"),
        "cluster.env": "TOKEN=made-up",
    }
    result = as_json("run", data, "--root", home / "root", *assignments(settings))
    return SimpleNamespace(data=data, root=Root(str(home / "root")), result=result)


def test_a_classifier_learns_and_serves_a_column_for_each_id(run):
    assert run.result["metrics"] == {"eval": {"accuracy": 1.0}}
    assert run.result["per_class"]["eval"]["red"] == {"precision": 1.0, "recall": 1.0}
    low, high = run.result["intervals"]["eval"]["accuracy"]
    assert 0.5 < low < 0.9 < high == 1
    assert [advice["kind"] for advice in run.result["advice"]] == ["few_eval_images"]
    images = [next((run.data / name).iterdir()).read_bytes() for name in ("blue", "red")]
    runtime = SavedModelRuntime(run.root.serving("colours", 1))
    predictions = runtime.predict([decode_pixels(image, None) for image in images])
    probabilities = np.array([prediction.scores for prediction in predictions])
    assert probabilities.argmax(axis=1).tolist() == [1, 4]
    assert not probabilities[:, [0, 2, 3]].any()
    assert "Confusion" in Path(run.result["report"]).read_text()


def test_the_first_signatures_keep_their_one_output_and_two_more_give_the_novelty(run):
    signatures = SavedModelRuntime(run.root.serving("colours", 1))._loaded.signatures
    assert {name: sorted(function.structured_outputs) for name, function in signatures.items()} == {
        "serving_default": ["probabilities"],
        "serving_pixels": ["probabilities"],
        "serving_novelty": ["embedding", "novelty", "probabilities"],
        "serving_pixels_novelty": ["embedding", "novelty", "probabilities"],
    }


def test_the_published_model_names_no_path_and_no_token(run):
    files = [file for file in Path(run.root.serving("colours")).rglob("*") if file.is_file()]
    for private in (run.data.parent.name, "made-up"):
        assert not [file for file in files if private.encode() in file.read_bytes()]


def test_an_export_is_scored_on_unseen_images_or_says_that_it_has_none(run, tmp_path):
    for image in run.data.glob("*/*"):
        (tmp_path / image.parent.name).mkdir(exist_ok=True)
        Image.open(image).save(tmp_path / image.parent.name / f"{image.stem}.bmp")
    model = run.root.serving("colours", 1)
    card = read_card(model)
    samples = samples_from_data(str(tmp_path), model, card, Progress())
    in_eval = [Path(example.name).with_suffix(".bmp") for example in samples_from_root(model, card).scored]
    assert ([Path(example.name) for example in samples.scored], samples.held_out) == (in_eval, True)

    for name in in_eval:
        (tmp_path / name).unlink()
    samples = samples_from_data(str(tmp_path), model, card, Progress())
    assert (len(samples.scored), samples.held_out) == (48, False)


@pytest.mark.heavy
def test_its_int8_export_agrees(run, tmp_path):
    model = run.root.serving("colours", 1)
    result = export_model(model, "tflite", "int8", str(tmp_path / "m.tflite"), None, Progress())
    assert result.exported.score == result.saved_model.score == 1
    own = [example.source.location for example in samples_from_root(model, read_card(model)).scored]
    stripes = (np.indices((72, 96))[1] // 8 % 2 * 255).astype(np.uint8)  # noise would shrink to the backgrounds' grey
    for either in (model, tmp_path / "m.tflite"):
        assert [found.unfamiliar for found in load(either).predict([*own, stripes])] == [False] * 12 + [True]


def test_a_new_class_starts_from_the_served_model_and_moves_no_id(run, tmp_path):
    root = run.root
    data = write_squares(tmp_path / "colours", "classification", 90, names=("blue", "green", "red"))
    settings = {"model.weights": root.serving("colours"), "train.steps": 50, "train.batch_size": 16}
    _, done = run_stages(data, root.location, settings)
    assert done["pusher"].version == 2
    assert read_card(root.serving("colours", 2)).spec.labels == {1: "blue", 4: "red", 5: "green"}
