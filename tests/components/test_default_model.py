import json
from pathlib import Path

import pytest
from networks import run_stages, write_squares

from shardline.components.trainer.default_model import possible_models, with_model_chosen
from shardline.core.progress import Progress
from shardline.models.choice import after_trial, choose_model


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += text


@pytest.fixture
def choose(tmp_path):
    write_squares(tmp_path / "data", count=10)

    def chosen(settings):
        request, done = run_stages(tmp_path / "data", tmp_path / "root", settings, until="transform")
        notes = Notes()
        model = with_model_chosen(request.settings.model, request, done["transform"], notes)
        assert [each.name for each in possible_models(request.settings.model, request)] == [model.name]
        return model.name, notes.text

    return chosen


@pytest.mark.parametrize(
    ("task", "size", "tiled", "name"),
    [
        ("detection", (288, 384), False, "dinov2-small"),
        ("detection", (448, 448), True, "dense-resnet18"),
        ("detection", (96, 128), False, "dense-resnet18"),
        ("classification", (224, 224), False, "dinov2-small"),
        ("classification", (128, 128), False, "resnet18"),
    ],
)
def test_the_size_and_the_tiling_choose_the_model(task, size, tiled, name):
    assert choose_model(task, size, tiled, classes=3, most_boxes=1).name == name


@pytest.mark.parametrize(("classes", "most_boxes"), [(1, 2), (26, 30)])
def test_one_class_or_crowded_images_need_no_trial(classes, most_boxes):
    choice = choose_model("detection", (224, 224), tiled=False, classes=classes, most_boxes=most_boxes)
    assert (choice.name, choice.challenger) == ("dinov2-small", None)


@pytest.mark.parametrize(
    ("task", "most_boxes", "accuracies", "name"),
    [
        ("detection", 2, (0.5, 0.7), "two-stage-resnet18"),
        ("detection", 2, (0.8, 0.7), "dinov2-small"),
        ("detection", 2, (0.97, 1.0), "dinov2-small"),
        ("classification", 0, (0.7, 0.9), "resnet18"),
        ("classification", 0, (0.7, 0.71), "dinov2-small"),
        ("classification", 0, (1.0, 1.0), "resnet18"),
    ],
)
def test_the_trial_decides_between_content_and_shape(task, most_boxes, accuracies, name):
    choice = choose_model(task, (224, 224), tiled=False, classes=26, most_boxes=most_boxes)
    assert after_trial(choice, *accuracies).name == name


@pytest.mark.heavy
def test_the_trial_runs_once_for_a_name(tmp_path):
    write_squares(tmp_path / "data", count=20)
    request, done = run_stages(tmp_path / "data", tmp_path / "root", {"model.image_size": 192}, until="transform")
    first = Notes()
    again = Notes()
    for notes in (first, again):
        assert with_model_chosen(request.settings.model, request, done["transform"], notes).name == "dinov2-small"
    assert "named 100% of held-out samples, and ResNet-18's 100%" in first.text
    assert "which the first run under this name chose" in again.text


def test_a_name_keeps_its_first_model_and_hears_of_a_better_one(choose):
    name, notes = choose({"model.image_size": 64})
    assert name == "dense-resnet18"
    assert "too small" in notes and "GFLOP" in notes
    name, notes = choose({"model.image_size": 224})
    assert name == "dense-resnet18"
    assert "--set model.name=dinov2-small" in notes


def test_a_name_from_before_there_was_a_choice_keeps_retinanet(choose, tmp_path):
    record = Path(tmp_path / "root/names/data/name.json")
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"format_version": 1, "task": "detection", "classes": ["blue"]}))
    for _ in range(2):  # the first run rewrites the record, since the classes have changed
        assert choose({"model.image_size": 224})[0] == "resnet18"


def test_a_given_model_or_given_weights_leave_nothing_to_choose(choose):
    assert choose({"model.name": "resnet50"}) == ("resnet50", "")
    assert choose({"model.weights": "none"}) == (None, "")
