"""`predict` with --csv, --crops, --track and --line."""

import csv
import json
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from square_finder import SquareFinder, save, square
from typer.testing import CliRunner
from videos import read_frames, save_video
from wary_finder import WaryFinder, at_night, both_squares

import shardline
from shardline.cli.main import app
from shardline.inference import runtimes

MODELS = {
    "detector": {},
    "classifier": {"task": "classification"},
    "odd": {"labels": {1: "../../up", 2: "=1+1"}},
}
LINE = "160,0,160,96"


def open_by_name(name):
    return SquareFinder(**MODELS[name]) if name in MODELS else WaryFinder(task=name)


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtimes, "open_runtime", open_by_name)


def predict(*arguments, status=0):
    result = CliRunner().invoke(app, ["predict", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows_of(file):
    with open(file, newline="", encoding="utf-8") as opened:
        return list(csv.reader(opened))


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def save_passing_squares(name):
    """A red one goes to the right, and a blue one below it to the left."""
    frames = np.full((24, 96, 320, 3), 128, np.uint8)
    for index, frame in enumerate(frames):
        frame[:48, 10 * index : 10 * index + 64] = square("red")
        frame[48:, 256 - 10 * index : 320 - 10 * index] = square("blue")
    save_video(name, list(frames))


def test_images_give_a_table_and_crops_in_pixels():
    save("new/day 2/a.png", square("red"))
    save("new/empty.png", square(None))
    done = predict("detector", "new", "--csv", "out/found.csv", "--crops", "new/crops", "--json")
    assert json.loads(done.stdout)["images"][0]["predictions"][0]["xyxy"] == [8, 12, 32, 36]
    assert rows_of("out/found.csv") == [
        ["file", "label", "score", "xmin", "ymin", "xmax", "ymax", "unfamiliar"],
        ["new/day 2/a.png", "red", "0.75", "8.0", "12.0", "32.0", "36.0", ""],
        ["new/empty.png", *7 * [""]],
    ]
    assert "Wrote 2 rows" in done.stderr
    [crop] = shardline.load("detector").predict("new/day 2/a.png").crops()
    np.testing.assert_array_equal(crop, square("red")[12:36, 8:32])
    np.testing.assert_allclose(Image.open("new/crops/red/day 2-a-1.jpg"), crop, atol=3)

    shardline.predict("detector", "new", csv="again.csv", crops="new/crops")
    assert rows_of("again.csv") == rows_of("out/found.csv")
    assert files_in("new/crops") == ["red/day 2-a-1.jpg"]


def test_a_classifiers_table_has_no_corners():
    save("a.png", square("blue"))
    predict("classifier", "a.png", "--csv", "found.csv")
    assert rows_of("found.csv") == [["file", "label", "score", "unfamiliar"], ["a.png", "blue", "0.75", ""]]


@pytest.mark.parametrize("task", ["classification", "multilabel", "detection", "segmentation"])
def test_every_output_says_which_images_are_unfamiliar(task):
    save("new/day.png", square())
    save("new/night.png", at_night())
    done = predict(task, "new", "--csv", "found.csv")
    assert done.stdout.splitlines() == ["new/day.png: red 0.75", "new/night.png: red 0.75 (unfamiliar)"]
    assert "Unfamiliar: 1 of 2 images." in done.stderr
    assert [row[-1] for row in rows_of("found.csv")] == ["unfamiliar", "False", "True"]
    assert [each["unfamiliar"] for each in json.loads(predict(task, "new", "--json").stdout)["images"]] == [False, True]
    assert ["unfamiliar" in repr(found) for found in shardline.load(task).predict("new")] == [False, True]


@pytest.mark.parametrize("options", [[], ["--track"]])
def test_a_video_sums_up_its_unfamiliar_frames(options):
    save_video("clip.mp4", 5 * [square()] + 2 * [at_night(None)])
    assert "Unfamiliar: 2 of 7 frames." in predict("detection", "clip.mp4", *options).stderr


def test_a_mask_is_the_same_in_python_in_json_and_in_the_table():
    save("new/a.png", square())
    save("new/empty.png", square(None))
    expected = np.zeros((48, 64), bool)
    expected[12:36, 8:32] = True
    expected[12:24, 20:32] = False
    found, empty = shardline.load("segmentation").predict("new")
    np.testing.assert_array_equal(found.masks, [expected], strict=True)
    assert empty.masks.shape == (0, 48, 64)
    assert shardline.load("detection").predict("new/a.png").masks is None
    done = predict("segmentation", "new", "--json", "--csv", "found.csv", "--crops", "crops")
    [answer] = json.loads(done.stdout)["images"][0]["predictions"]
    np.testing.assert_array_equal(coco.decode(answer["mask"]), expected)
    assert [row[-2] for row in rows_of("found.csv")] == ["area", str(expected.sum()), ""]
    assert files_in("crops") == ["red/a-1.jpg"]


def test_a_tracked_object_keeps_its_own_mask():
    save_passing_squares("clip.mp4")
    frames = list(shardline.load("segmentation").stream("clip.mp4", track=True))
    assert frames[-1].totals == {"blue": 1, "red": 1}
    for found in frames:
        np.testing.assert_allclose([Image.fromarray(mask).getbbox() for mask in found.masks], found.boxes, atol=0.01)


def test_an_image_has_any_number_of_labels():
    save("new/both.png", both_squares())
    save("new/none.png", square(None))
    done = predict("multilabel", "new", "--csv", "found.csv")
    assert done.stdout.splitlines() == ["new/both.png: blue 0.75, red 0.75", "new/none.png: nothing found"]
    assert [row[1:3] for row in rows_of("found.csv")[1:]] == [["blue", "0.75"], ["red", "0.75"], ["", ""]]


def test_names_stay_text_in_the_table_and_inside_the_folder():
    save("@a,\rb.png", square("red"))
    save("..a.png", square("blue"))
    predict("odd", "@a,\rb.png", "..a.png", "--csv", "found.csv", "--crops", "deep/er/crops")
    assert [row[:2] for row in rows_of("found.csv")[1:]] == [["'@a,\rb.png", "'=1+1"], ["..a.png", "../../up"]]
    assert [Path(file).parents[1] for file in files_in(".") if file.endswith(".jpg")] == 2 * [Path("deep/er/crops")]


def test_a_crop_replaces_no_file():
    save("crops/red/a-1.jpg", square("blue"))
    own = Path("crops/red/a-1.jpg").read_bytes()
    save("monday/a.png", square("red"))
    save("tuesday/a.png", square("red", 96, 128))
    for folder in ("monday", "tuesday", "monday"):
        predict("detector", folder, "--crops", "crops")
    assert files_in("crops") == ["red/a-1 (2).jpg", "red/a-1 (3).jpg", "red/a-1.jpg"]
    assert Path("crops/red/a-1.jpg").read_bytes() == own


def test_after_ctrl_c_the_table_and_the_totals_have_the_frames_so_far(monkeypatch):
    save_passing_squares("clip.mp4")
    find = SquareFinder.predict

    def interrupt_third_batch(self, images):
        if len(self.batch_sizes) == 2:
            signal.raise_signal(signal.SIGINT)
        return find(self, images)

    monkeypatch.setattr(SquareFinder, "predict", interrupt_third_batch)
    done = predict("detector", "clip.mp4", "--track", "--csv", "found.csv", status=130)
    assert done.stdout.splitlines()[-2:] == ["clip.mp4, in all: 1 × blue", "clip.mp4, in all: 1 × red"]
    assert rows_of("found.csv")[-1][:3] == ["clip.mp4", "5", "0.5"]


def test_tracks_and_crossings_are_the_same_in_every_output():
    save_passing_squares("clip.mp4")
    done = predict(
        "detector", "clip.mp4", "--line", LINE, "--json", "--csv", "a.csv", "--crops", "crops", "--draw", "d"
    )
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert lines[-1]["totals"] == {"blue": 1, "red": 1}
    assert lines[-1]["crossings"] == {"left": {"blue": 1}, "right": {"red": 1}}
    assert lines[8]["crossings"] == {"left": {}, "right": {}}
    answers = [(line["frame"], each["track"], each["label"]) for line in lines for each in line["predictions"]]
    assert {answer[1:] for answer in answers} == {(1, "blue"), (2, "red")}
    header, *rows = rows_of("a.csv")
    assert header[:6] == ["file", "frame", "time", "track", "label", "score"]
    assert [(int(row[1]), int(row[3]), row[4]) for row in rows] == answers
    assert files_in("crops") == sorted(f"{name}/clip-track{n}-frame{frame:06}.jpg" for frame, n, name in answers)

    streamed = list(shardline.load("detector").stream("clip.mp4", line=(160, 0, 160, 96)))
    assert [found.to_dict() for found in streamed] == lines
    assert streamed[-1].track_ids.tolist() == [1, 2]
    assert shardline.predict("detector", "clip.mp4", line=(160, 0, 160, 96)).to_dict()["images"] == lines
    drawn = read_frames("d/clip.mp4")[-1].pixels.astype(int)
    assert np.abs(drawn - np.asarray(streamed[-1].draw())).mean() < 4
    assert drawn[80, 160, 0] > drawn[80, 160, 2] + 60  # the line is yellow


def test_as_text_each_video_ends_with_its_own_totals():
    save_passing_squares("a.mp4")
    save_video("b.mp4", 5 * [square(None, 96, 320)])
    assert predict("detector", "a.mp4", "b.mp4", "--line", LINE).stdout.splitlines()[-5:] == [
        "a.mp4, frame 0 at 0.00 s: #1 blue 0.75, #2 red 0.75",
        "a.mp4, in all: 1 × blue; crossings: 1 left, 0 right",
        "a.mp4, in all: 1 × red; crossings: 0 left, 1 right",
        "b.mp4, frame 0 at 0.00 s: nothing found",
        "b.mp4, in all: nothing found",
    ]


def test_a_line_outside_the_picture_is_an_error_and_not_a_count_of_zero():
    save_video("a.mp4", [square()])
    assert "outside its frames of 64×48" in predict("detector", "a.mp4", "--line", LINE, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["detector", "a.png", "--csv", "a.png"], "exists already"),
        (["detector", "a.png", "--csv", "."], "exists already"),
        (["detector", ".", "--crops", "."], "folder of its own"),
        (["detector", "a.png", "--track", "--csv", "b.csv"], "only in video"),
        (["classifier", "a.mp4", "--track", "--draw", "out"], "finds no boxes"),
        (["multilabel", "a.mp4", "--track"], "finds no boxes"),
        (["multilabel", "a.png", "--crops", "out"], "finds no boxes"),
        (["classifier", "a.png", "--crops", "out"], "finds no boxes"),
        (["detector", "a.mp4", "--line", "1,2,3"], "not four numbers"),
        (["detector", "a.mp4", "--line", "0.5,0,0.5,1"], "in pixels"),
        (["detector", "a.mp4", "--line", "nan,0,5,9"], "in pixels"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, message):
    save("a.png", square())
    save_video("a.mp4", [square()])
    with pytest.raises(shardline.InputError, match=message):
        predict(*arguments)
    assert sorted(path.name for path in Path().iterdir()) == ["a.mp4", "a.png"]
