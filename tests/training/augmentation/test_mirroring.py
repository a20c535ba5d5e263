import numpy as np
import pytest
from networks import notes, run_stages
from PIL import Image, ImageDraw, ImageFont

from shardline.components.trainer.default_model import with_model_chosen
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings
from shardline.dataset.formats.voc import labelimg_xml
from shardline.models.card import read_card
from shardline.store.manifests import SERVING_FOLDER
from shardline.training.augmentation.mirroring import mirrored_classes, with_flip_decided

SIDE = 96


def background(rng):
    return Image.fromarray(rng.integers(60, 200, (5, 5, 3), np.uint8)).resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def save(image, folder, rng, boxes=None):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{rng.integers(1 << 40):010x}.jpg"
    image.save(path, quality=92)
    if boxes is not None:
        relative = [(name, np.array([top, left, bottom, right]) / SIDE) for name, (left, top, right, bottom) in boxes]
        path.with_suffix(".xml").write_bytes(labelimg_xml(path.name, (SIDE, SIDE), relative))


def write_letters(folder, letters, task="classification"):
    rng = np.random.default_rng(0)
    for letter in letters * 25:
        image = background(rng)
        pen = ImageDraw.Draw(image)
        text = {
            "xy": rng.integers(5, 30, 2).tolist(),
            "text": letter,
            "font": ImageFont.load_default(rng.uniform(45, 60)),
        }
        pen.text(**text, fill=tuple(rng.choice([0, 255], 3).tolist()))
        if task == "classification":
            save(image, folder / letter, rng)
        else:
            save(image, folder, rng, [(letter, pen.textbbox(**text))])
    return folder


def write_discs(folder, place_discs, colours=None):
    """`place_discs` gives each class's distance from the left edge."""
    rng = np.random.default_rng(0)
    for _ in range(40):
        image = background(rng)
        boxes = []
        for name, x in place_discs(rng).items():
            y = rng.uniform(10, SIDE - 10)
            boxes.append((name, (x - 7, y - 7, x + 7, y + 7)))
            ImageDraw.Draw(image).ellipse(boxes[-1][1], fill=(colours or {}).get(name, "white"))
        save(image, folder, rng, boxes)
    return folder


def on_their_sides(rng):
    return {"left": rng.uniform(8, 40), "right": rng.uniform(56, 88), "stray": rng.uniform(8, 88)}


def side_by_side_anywhere(rng):
    left = rng.uniform(8, 73)
    return {"left": left, "right": left + 15}


def anywhere(rng):
    return {name: rng.uniform(8, 88) for name in "abcd"}


def records_of(data, size=SIDE):
    request, done = run_stages(data, data.parent / "root", {"model.image_size": size}, until="transform")
    return done["transform"], request


def changed_classes(data):
    """By look, and by place."""
    records, request = records_of(data)
    return [sorted(records.labels[class_id] for class_id in ids) for ids in mirrored_classes(records, request.root)]


@pytest.mark.parametrize("task", ["classification", "detection"])
@pytest.mark.parametrize(("letters", "changed"), [("abcdefhk", ["b", "d"]), ("abcefhk", [])])
def test_classes_that_are_each_others_mirror_images_are_found_among_others(tmp_path, task, letters, changed):
    assert changed_classes(write_letters(tmp_path / "data", letters, task)) == [changed, []]


@pytest.mark.parametrize(
    ("place_discs", "colours", "changed"),
    [
        (on_their_sides, None, ["left", "right"]),
        (side_by_side_anywhere, None, ["left", "right"]),
        (on_their_sides, {"left": "red", "right": "blue"}, []),
        (anywhere, None, []),
    ],
)
def test_classes_that_only_their_side_tells_apart_are_found(tmp_path, place_discs, colours, changed):
    assert changed_classes(write_discs(tmp_path / "data", place_discs, colours)) == [[], changed]


def test_images_that_are_classed_by_the_side_that_something_is_on(tmp_path):
    rng = np.random.default_rng(0)
    for name in ["left", "right", "stray"] * 50:
        image = background(rng)
        ImageDraw.Draw(image).circle((on_their_sides(rng)[name], rng.uniform(8, 88)), 7, fill="white")
        save(image, tmp_path / "data" / name, rng)
    assert changed_classes(tmp_path / "data") == [["left", "right"], []]


@pytest.mark.parametrize(
    ("letters", "given", "used"), [("bd", None, False), ("bd", True, True), ("bk", None, True), ("bk", False, False)]
)
def test_the_data_decides_unless_flip_is_set(tmp_path, letters, given, used):
    records, request = records_of(write_letters(tmp_path / "data", letters))
    settings = load_settings(None, {"augment.flip": given})
    assert with_flip_decided(settings, records, request.root, Progress()).augment.flip is used


def test_classes_that_differ_by_place_get_a_detector_that_sees_places(tmp_path):
    records, request = records_of(write_discs(tmp_path / "data", on_their_sides), size=192)
    assert with_model_chosen(request.settings.model, request, records, Progress()).name == "dinov2-small"


@pytest.mark.heavy
def test_a_run_names_the_classes_and_its_model_holds_the_outcome(tmp_path):
    settings = {"model.name": "resnet18", "model.weights": "none", "train.steps": 2}
    request, done = run_stages(write_letters(tmp_path / "data", "abd"), tmp_path / "root", settings, until="trainer")
    assert "not mirroring the images: left and right tell 'b', 'd' apart" in notes(request)
    assert read_card(done["trainer"].path(request.root, SERVING_FOLDER)).settings["augment"]["flip"] is False


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["bccd", "chess_coco", "groceries", "sign_digits"])
def test_ordinary_data_is_still_mirrored(real_data, tmp_path, name):
    """Chessmen keep to their sides, cartons have text, and all signs are made with one hand."""
    request, done = run_stages(real_data / name, tmp_path, {"model": {}}, until="transform")
    assert not any(mirrored_classes(done["transform"], request.root))
