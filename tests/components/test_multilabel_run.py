"""One multi-label classifier, trained once through the installed command, then used, exported and audited."""

import shutil
from types import SimpleNamespace

import pytest
from command import as_json, assignments
from networks import run_stages
from PIL import Image
from shape_data import COLOURS, encoded, names_in, shapes_image, write_tagged_shapes

import shardline
from shardline.core.progress import Progress
from shardline.tools.model.export import export_model

SETTINGS = {"model.image_size": 96, "train.steps": 120, "train.batch_size": 16}
NAMES = list(COLOURS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("labels")
    data = home / "shapes"
    write_tagged_shapes(data, count=128)
    result = as_json("run", data, "--root", home / "root", *assignments(SETTINGS))
    return SimpleNamespace(data=data, root=home / "root", result=result, model=result["model"])


def test_the_task_is_chosen_by_the_table_and_an_image_gets_all_of_its_labels_or_none(run):
    assert (run.result["metric"], list(run.result["metrics"]["eval"])) == ("mAP", ["mAP", "F1"])
    assert run.result["metrics"]["eval"]["mAP"] > 0.95
    model = shardline.load(run.model)
    assert (model.task, sorted(model.thresholds)) == ("multilabel", sorted(NAMES))
    seeds = range(1000, 1040)  # five times every combination
    found = model.predict([encoded(shapes_image(seed, names_in(seed % 8), 96)[0], quality=95) for seed in seeds])
    right = [len(own) for own, seed in zip(found, seeds, strict=True) if set(own.labels) == set(names_in(seed % 8))]
    assert len(right) >= 38
    assert set(right) == {0, 1, 2, 3}
    assert model.predict(Image.new("RGB", (96, 96), "white")).unfamiliar


@pytest.mark.heavy
@pytest.mark.parametrize(("format_name", "file"), [("onnx", "m.onnx"), ("openvino", "m.xml"), ("tflite", "m.tflite")])
def test_an_export_has_the_calibrated_scores(run, tmp_path, format_name, file):
    result = export_model(run.model, format_name, None, str(tmp_path / file), None, Progress())
    assert result.exported.figures == pytest.approx(result.saved_model.figures, abs=0.005)
    image = shapes_image(1000, NAMES[:1], 96)[0]
    exported, saved = (shardline.load(model).predict(image, min_score=0) for model in (tmp_path / file, run.model))
    assert exported.scores == pytest.approx(saved.scores, abs=1e-4)
    assert exported.instances.appearance.novelty == pytest.approx(saved.instances.appearance.novelty, abs=1e-4)


@pytest.mark.heavy
def test_a_student_learns_from_unlabelled_images_and_a_poor_model_is_refused(run, tmp_path):
    write_tagged_shapes(tmp_path / "more", count=16, start=500)
    (tmp_path / "more/_classes.csv").unlink()
    root = shutil.copytree(run.root, tmp_path / "root")
    small = {"preset": "small", "model.name": "mobilenetv3-small", "data.unlabelled": str(tmp_path / "more")}
    assert run_stages(run.data, root, SETTINGS | small, name="small")[1]["evaluator"].metrics["eval"]["mAP"] > 0.9
    _, done = run_stages(
        run.data, root, SETTINGS | {"train.steps": 1, "train.learning_rate": 1e-7, "gate.min_score": 0}
    )
    assert done["evaluator"].refusals[0].startswith("mAP is 0.")


@pytest.mark.heavy
def test_the_audit_finds_a_missing_label_and_a_wrong_one(run, tmp_path):
    data = shutil.copytree(run.data, tmp_path / "shapes")
    table = data / "_classes.csv"
    text = table.read_text().replace("img7.jpg, 1, 1, 1", "img7.jpg, 1, 0, 1")
    table.write_text(text.replace("img8.jpg, 0, 0, 0", "img8.jpg, 0, 0, 1"))
    settings = {"model.name": "dinov2-small", "model.image_size": 112}
    suspects = shardline.audit(data, root=tmp_path / "root", settings=settings, report=tmp_path / "a.html").suspects
    found = {(suspect.file, suspect.kind, suspect.label or suspect.suggested) for suspect in suspects[:2]}
    assert found == {("img7.jpg", "missing_label", NAMES[1]), ("img8.jpg", "wrong_label", NAMES[2])}
