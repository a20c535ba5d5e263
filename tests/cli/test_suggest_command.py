"""`shardline suggest` on a hand-made model, and what a run makes of the folder that it writes."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from labelled_data import WRITERS, Sample, encoded, exif, pixel_boxes, put, read, sample_image
from PIL import Image
from shape_data import write_outlined_shapes, write_tagged_shapes
from square_finder import SquareFinder
from typer.testing import CliRunner
from videos import save_video
from wary_finder import WaryFinder

import shardline
from shardline.cli.main import app
from shardline.core.data.instances import Appearance
from shardline.dataset.checks.thumbnails import look_of_thumbnail, make_thumbnail
from shardline.inference.model import Model
from shardline.models.lineage import TRAINED_ON, write_hashes

PEOPLE = [Sample(f"old{seed}", 50 + seed, [(("red", "blue")[seed % 2], 4, 6, 30 + seed, 40)]) for seed in range(20)]
FORMATS = {
    "detection": ["voc", "coco", "yolo", "csv"],
    "segmentation": ["coco", "yolo"],
    "classification": ["folders", "csv"],
    "multilabel": ["csv"],
}


class Finder(WaryFinder):
    """Only a dark image is unfamiliar."""

    def _predict(self, image):
        return replace(super()._predict(image), appearance=Appearance(float(image.mean() < 60)))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "a/b").mkdir(parents=True)  # labels are looked for two folders up
    monkeypatch.chdir(tmp_path / "a/b")


def model(task="detection"):
    return Model(Finder(str(Path("model").absolute()), task))


def scene(seed, colour=(230, 30, 30), brightness=128):
    """Greys like no other seed's, with a square that the model finds."""
    pixels = np.array(sample_image(seed).convert("L").convert("RGB")) // 2 + np.uint8(brightness - 64)
    if colour:
        pixels[12:36, 8:32] = colour
    return pixels


def photos(folder, seeds, **look):
    for seed in seeds:
        put(Path(folder, f"new{seed}.png"), encoded(Image.fromarray(scene(seed, **look)), "PNG"))


def stems(result):
    return sorted(Path(one.file).stem for one in result.suggestions)


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_command_prints_the_picks_with_their_reasons_and_what_it_skipped(monkeypatch):
    monkeypatch.setattr("shardline.inference.runtimes.open_runtime", Finder)
    photos("inbox", range(5))
    put(Path("inbox/night.png"), encoded(Image.fromarray(scene(9) // 3), "PNG"))
    put(Path("inbox/cut.jpg"), encoded(sample_image(1))[:700])
    arguments = ["suggest", "model", "inbox", "--count", "3"]
    printed = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert printed == shardline.suggest("model", "inbox", count=3).to_dict()
    assert printed["suggestions"][0] == {"file": "inbox/night.png", "reason": "unlike the training images"}
    assert (len(printed["suggestions"]), printed["ranked"]) == (3, 6)
    assert [entry["file"] for entry in printed["skipped"]] == ["inbox/cut.jpg"]
    text = CliRunner().invoke(app, arguments).stdout
    assert "inbox/night.png  unlike the training images" in text
    assert "Skipped inbox/cut.jpg: " in text


def test_labelled_trained_blank_and_copied_images_are_left_out():
    WRITERS["voc"](Path("inbox"), PEOPLE[:2])
    photos("inbox", range(100, 105))
    shutil.copy("inbox/new100.png", "inbox/same.png")
    Image.open("inbox/new101.png").resize((128, 96)).save("inbox/larger.jpg", quality=95)
    Image.new("RGB", (64, 48), (3, 3, 3)).save("inbox/black.png")
    Image.new("RGB", (64, 48), (128, 128, 128)).save("inbox/familiar-surface.png")
    by_md5 = hashlib.md5(Path("inbox/new102.png").read_bytes()).hexdigest()
    by_look = look_of_thumbnail(make_thumbnail(Image.fromarray(scene(103))))
    write_hashes(str(Path("model", TRAINED_ON).absolute()), {by_md5: "", "0" * 32: by_look})
    result = shardline.suggest(model(), "inbox")
    originals = [{"same": "new100", "larger": "new101"}.get(stem, stem) for stem in stems(result)]
    assert sorted(originals) == ["familiar-surface", "new100", "new101", "new104"]
    assert sorted(result.notes) == [
        "Left out 1 image with nothing to see",
        "Left out 2 images that others are near copies of",
        "Left out 2 images that the model has trained on",
        "Left out 2 images with labels",
    ]


def test_a_shape_that_differs_only_in_colour_is_not_blank():
    pixels = np.full((48, 64, 3), 30, np.uint8)
    pixels[12:36, 8:32] = (0, 51, 0)
    put(Path("inbox/green.png"), encoded(Image.fromarray(pixels), "PNG"))
    assert stems(shardline.suggest(model(), "inbox")) == ["green"]


def test_an_older_model_ranks_by_what_it_has_and_says_so():
    photos("inbox", range(3), colour=None)
    photos("inbox", [7])
    result = shardline.suggest(Model(SquareFinder()), "inbox", count=1)
    assert stems(result) == ["new7"]
    assert "cannot tell what is unfamiliar" in result.notes[0]
    assert "no list of its training images" in result.notes[1]


def test_of_a_video_few_frames_are_run_and_the_chosen_ones_are_written():
    still = [scene(1)] * 300
    save_video("clip.mp4", [*still, *[scene(2) // 3] * 10, *still, *[scene(1) * 0] * 20], options={"crf": "10"})
    finder = Finder()
    result = shardline.suggest(Model(finder), "clip.mp4", count=2, out="next")
    assert sum(finder.batch_sizes) == 63 + 2
    dark, usual = result.to_dict()["suggestions"]
    assert (dark["file"], dark["frame"], dark["time"]) == ("clip.mp4", 300, 30)
    assert dark["written"] == str(Path("next/clip-30_00s.jpg").absolute())
    assert "clip.mp4 at 30.00 s" in repr(result)
    for entry, expected in [(dark, scene(2) // 3), (usual, scene(1))]:
        assert np.abs(np.array(Image.open(entry["written"]), int) - expected).mean() < 5
    assert shardline.suggest(Model(finder), "clip.mp4", out="next").suggestions == []


@pytest.mark.parametrize(("task", "to"), [(task, to) for task in FORMATS for to in [None, *FORMATS[task]]])
def test_the_folder_is_read_as_unchecked_guesses_and_has_their_scores(task, to):
    photos("inbox", range(8))
    photos("inbox/more", range(12, 16), colour=(30, 60, 230))
    photos("inbox/more", [0] if task == "classification" else [], colour=(30, 60, 230))
    photos("inbox/more", [] if task == "classification" else [0], colour=None)
    before = files_in("inbox")
    result = shardline.suggest(model(task), "inbox", out="next", to=to)
    assert files_in("inbox") == before
    assert len(result.suggestions) == 13

    if task == "detection":
        WRITERS["voc"](Path("d"), PEOPLE)
    elif task == "segmentation":
        write_outlined_shapes(Path("d"))
    elif task == "multilabel":
        write_tagged_shapes(Path("d"))
    else:
        photos("d/red", range(50, 60))
        photos("d/blue", range(60, 70), colour=(30, 60, 230))
    stated = {"task": task} if task == "segmentation" else {}
    dataset = read(Path("d").absolute(), more=[str(Path("next").absolute())], **stated)
    guessed = {example.source.location: example for example in dataset.examples if example.unchecked}
    empty = [one.written for one in result.suggestions if not model(task).predict(one.file).labels]
    assert len(empty) == (task != "classification")
    assert guessed.keys() == {one.written for one in result.suggestions} - set(empty)
    left_out = [finding.file for finding in dataset.findings if "the model found nothing" in finding.message]
    assert [Path(name).name for name in left_out] == [Path(name).name for name in empty]
    assert [finding for finding in dataset.findings if "suggestions" in finding.file + finding.message] == []
    lines = Path("next/suggestions.md").read_text().splitlines()
    for one, line in zip(result.suggestions, lines, strict=True):
        example = guessed.get(one.written)
        labels = [dataset.labels[class_id] for class_id in example.class_ids] if example else []
        assert labels == model(task).predict(one.file).labels
        assert Path(one.written).read_bytes() == Path(one.file).read_bytes()
        guess = f"{labels[0]} 0.75" if labels else "nothing"
        assert line == f"- {Path(one.written).name}, from {one.file}: {one.reason}. Guessed: {guess}"
        if task == "segmentation" and labels:
            assert example.instances.masks[0].within((0, 0, 1, 1), (48, 64)).sum() == pytest.approx(24 * 18, abs=12)


@pytest.mark.parametrize("to", FORMATS["detection"])
def test_a_second_round_adds_other_images_and_changes_no_file(to):
    photos("inbox", range(6))
    first = shardline.suggest(model(), "inbox", count=3, out="inbox/next", to=to)
    Path(first.suggestions[0].written).unlink()  # a person has thrown it out
    for seed in range(6):  # and these are theirs, with names that the next images would get
        put(Path(f"inbox/next/NEW{seed}.xml"), "<annotation/>")
    before = files_in("inbox/next")
    second = shardline.suggest(model(), "inbox", count=6, out="inbox/next", to=to)
    assert sorted(stems(first) + stems(second)) == [f"new{seed}" for seed in range(6)]
    assert all(one.written.endswith("-2.png") for one in second.suggestions)
    after = files_in("inbox/next")
    assert [path.name for path in before if after[path] != before[path]] == [".prelabelled"]


def test_a_turned_photo_is_written_upright_and_yolo_keeps_the_numbers_of_the_data_around():
    WRITERS["yolo"](Path("d"), PEOPLE, names=None)
    put(Path("d/data.yaml"), "names: [red, blue]")
    put(Path("inbox/turned.jpg"), encoded(Image.fromarray(np.rot90(scene(100))), exif=exif(6), quality=100))
    shardline.suggest(model(), "inbox", out="d/next", to="yolo")
    assert Image.open("d/next/turned.jpg").size == (64, 48)
    [(label, *corners)] = pixel_boxes(read(Path("d").absolute()))["turned"]
    assert (label, corners) == ("red", pytest.approx([8, 12, 32, 36], abs=1))


def test_an_image_that_vanishes_before_it_is_written_costs_only_itself():
    class Deleting(Finder):
        def predict(self, images):
            Path("inbox/new0.png").unlink(missing_ok=True)
            return super().predict(images)

    photos("inbox", range(3))
    result = shardline.suggest(Model(Deleting()), "inbox", out="next")
    assert sorted(path.name for path in Path("next").glob("*.xml")) == ["new1.xml", "new2.xml"]
    assert any(note.startswith("Warning: inbox/new0.png") for note in result.notes)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ("inbox", {"count": 0}, "--count: 0 is out of range"),
        ("inbox", {"to": "coco"}, "Add --out DIR"),
        ("inbox", {"out": "inbox"}, "would land among the images"),
        ("inbox", {"out": "."}, "would land among the images"),
        ("inbox", {"out": "broken.jpg"}, "this is a file"),
        ("inbox", {"out": "gs://bucket/next"}, "local folder"),
        ("inbox", {"out": "next", "to": "folders"}, "Use --to voc or coco or yolo or csv"),
        ("missing", {}, "no such file or folder"),
        ("0", {}, "camera 0: a stream or a camera has no end"),
        ("broken.jpg", {}, "broken.jpg: .*No image could be read"),
    ],
)
def test_bad_input_is_refused_before_the_model_runs(images, options, message):
    photos("inbox", [0])
    put(Path("broken.jpg"), "no image")
    finder = Finder()
    with pytest.raises(shardline.InputError, match=message):
        shardline.suggest(Model(finder), images, **options)
    assert not finder.batch_sizes
    assert not Path("next").exists()
