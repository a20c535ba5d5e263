"""`predict` around a quick runtime. test_detection_run.py and test_tutorial.py run it on trained models."""

import json
import os
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from square_finder import BOX, SquareFinder, save, square
from typer.testing import CliRunner
from videos import noise, read_frames, save_video

from shardline import load, predicting
from shardline.cli.main import app
from shardline.core.errors import InputError
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats import FORMATS
from shardline.inference import runtimes


@pytest.fixture(autouse=True)
def runtime(tmp_path, monkeypatch):
    """MODEL is "detection" or "classification"."""
    monkeypatch.chdir(tmp_path)
    finders = {task: SquareFinder(task=task) for task in ("detection", "classification")}
    monkeypatch.setattr(runtimes, "open_runtime", finders.get)
    return finders["detection"]


def predict(*arguments, model="detection", status=0):
    result = CliRunner().invoke(app, ["predict", model, *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def files_in(folder):
    """Without the marks and the history of pre-labels."""
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return sorted(str(path.relative_to(folder)) for path in files if ".prelabel" not in path.name)


def test_a_video_gives_json_lines_and_an_annotated_copy(runtime):
    times = [0.04 * index for index in range(9)] + [1.5]
    stored = [np.rot90(square(colour)) for colour in 5 * ["red"] + 5 * ["blue"]]
    save_video("phone.mov", stored, times, rotation=-90)
    lines = json_lines(predict("phone.mov", "--draw", "drawn", "--json"))
    assert [line["frame"] for line in lines] == list(range(10))
    assert [line["time"] for line in lines] == pytest.approx(times)
    assert [line["predictions"][0]["label"] for line in lines] == 5 * ["red"] + 5 * ["blue"]
    assert (lines[0]["file"], lines[0]["height"], lines[0]["width"]) == ("phone.mov", 48, 64)
    assert lines[0]["predictions"][0]["box"] == pytest.approx(BOX, abs=0.04)
    assert runtime.batch_sizes == [8, 2]

    drawn = read_frames("drawn/phone.mp4")
    assert [frame.time for frame in drawn] == pytest.approx(times)
    above_the_square = drawn[0].pixels[:10, 10:30].astype(int)
    assert np.abs(above_the_square - 128).mean() > 20


def test_as_text_a_video_has_a_line_for_each_change():
    Path("clips").mkdir()
    save_video("clips/a.mp4", [square(colour) for colour in (None, "red", "red", "blue")])
    assert predict("clips").stdout.splitlines() == [
        "clips/a.mp4, frame 0 at 0.00 s: nothing found",
        "clips/a.mp4, frame 1 at 0.10 s: red 0.75",
        "clips/a.mp4, frame 3 at 0.30 s: blue 0.75",
    ]


def test_a_cut_off_video_is_named_and_the_rest_goes_on():
    path = save_video(Path("cut.mkv"), noise(40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    save_video("whole.mp4", [square()])
    save("a.png", square())
    result = predict("cut.mkv", "whole.mp4", "a.png", "--draw", "drawn", "--json", status=2)
    image, *frames, fault, last = json_lines(result)
    assert (image["file"], fault["file"], last["file"]) == ("a.png", "cut.mkv", "whole.mp4")
    assert "cut off" in fault["message"]
    assert "Error: cut.mkv: it is cut off" in result.stderr
    assert len(read_frames("drawn/cut.mp4")) == len(frames) > 5


def test_ctrl_c_leaves_a_playable_recording_that_the_next_one_does_not_replace(runtime, monkeypatch):
    save_video("camera.mp4", 3 * [square()])
    capture = cv2.VideoCapture

    class EndlessCamera:
        def __init__(self, index):
            self.file = capture("camera.mp4")
            self.frame = self.file.read()

        def read(self):
            return self.frame

        def __getattr__(self, name):
            return getattr(self.file, name)

    def interrupt_every_fifth(images, find=runtime.predict):
        predictions = find(images)
        if len(runtime.batch_sizes) % 5 == 0:
            signal.raise_signal(signal.SIGINT)
        return predictions

    monkeypatch.setattr(cv2, "VideoCapture", EndlessCamera)
    monkeypatch.setattr(runtime, "predict", interrupt_every_fifth)
    for name in ("camera-0.mp4", "camera-0-2.mp4"):
        lines = json_lines(predict("0", "--draw", "drawn", "--json", status=130))
        assert [line["file"] for line in lines] == 4 * ["camera 0"]
        assert len(read_frames(f"drawn/{name}")) == 4
    assert [found.file for found in predicting.predict("detection", 0).results] == 4 * ["camera 0"]


def test_python_gives_what_the_command_prints_and_writes():
    save("new/a.png", square("red"))
    save("new/b.png", square(None))
    Path("new/cut.png").write_bytes(b"no image")
    printed = json.loads(predict("new", "--json", "--draw", "drawn", "--prelabel", "labels", status=2).stdout)
    done = predicting.predict("detection", Path("new"), draw=Path("drawn 2"), prelabel="labels 2", to="voc")
    assert done.to_dict() == printed
    assert [entry["file"] for entry in printed["skipped"]] == ["new/cut.png"]
    assert load("detection").predict("new/a.png").to_dict() == printed["images"][0]
    assert (files_in("drawn 2"), files_in("labels 2")) == (["a.jpg", "b.jpg"], ["a.xml"])
    assert repr(done) == "<Predictions: 1 answer in 2 images, 1 skipped>"
    assert predicting.predict(load("detection"), ["new/a.png"], min_score=0.8).results[0].labels == []


def test_python_gives_a_videos_lines_without_keeping_its_pixels():
    save_video("clip.mp4", [square("red"), square("blue")])
    Path("empty.mp4").touch()
    *frames, fault = json_lines(predict("clip.mp4", "empty.mp4", "--json", status=2))
    done = predicting.predict("detection", ["clip.mp4", "empty.mp4"])
    assert done.to_dict() == {"task": "detection", "images": frames, "skipped": [fault]}
    assert [found.to_dict() for found in load("detection").stream("clip.mp4")] == frames
    with pytest.raises(InputError, match=r"model\.stream"):
        done.results[0].draw()


def test_videos_among_images_are_left_out_and_mentioned():
    save("phone/a.jpg", square())
    save_video("phone/a.mov", [square()])
    result = predict("phone", "--json")
    assert [row["file"] for row in json.loads(result.stdout)["images"]] == ["phone/a.jpg"]
    assert "Left out 1 video" in result.stderr


def test_min_score_applies_to_a_classifier():
    save("a.png", square())
    assert predict("a.png", "--min-score", "0.7", model="classification").stdout == "a.png: red 0.75\n"
    assert predict("a.png", "--min-score", "0.8", model="classification").stdout == "a.png: nothing found\n"


def test_inputs_of_one_name_all_get_their_output():
    for folder, colour in (("monday", "red"), ("tuesday", "blue")):
        save(f"{folder}/1.jpg", square(colour))
        save_video(f"{folder}/clip.mp4", [square(colour)])
    predict("monday/1.jpg", "tuesday/1.jpg", "monday/1.jpg", "monday/clip.mp4", "tuesday/clip.mp4", "--draw", "drawn")
    assert files_in("drawn") == ["1-2.jpg", "1.jpg", "clip-2.mp4", "clip.mp4"]
    assert Image.open("drawn/1-2.jpg").getpixel((20, 24))[2] > 200

    predict("monday", "tuesday", "--prelabel", "labels")
    assert files_in("labels") == ["monday/1.xml", "tuesday/1.xml"]
    assert "blue" in Path("labels/tuesday/1.xml").read_text()
    predict("tuesday", "monday", "--prelabel", "monday")
    assert "red" in Path("monday/1.xml").read_text()
    assert "blue" in Path("monday/tuesday/1.xml").read_text()


def read_back(name):
    """The labels in the folder `new`, by file name, as the format's reader gives them."""
    [label_format] = [each for each in FORMATS if each.name == name]
    files = DataFiles(os.path.abspath("new"), DataSettings())
    return {image.name: image for image in label_format.read(files, label_format.find(files), Findings()).images}


@pytest.mark.parametrize("name", [each.name for each in FORMATS if each.write and "detection" in each.tasks])
def test_prelabels_read_back_in_every_format(name):
    for file, colour in (("a.png", "red"), ("day 2/a.png", "blue"), ("b <&\x01>.png", "red"), ("empty.png", None)):
        save(f"new/{file}", square(colour))
    assert "Pre-labelled 3 images" in predict("new", "--prelabel", "new", "--to", name).stderr
    images = {file: image for file, image in read_back(name).items() if image.has_boxes}
    assert {file: image.labels[0] for file, image in images.items()} == {
        "a.png": "red",
        "day 2/a.png": "blue",
        "b <&\x01>.png": "red",
    }
    image = images["a.png"]
    scale = (1, 1, 1, 1) if image.units == "pixels" else (64, 48, 64, 48)
    assert np.multiply(image.instances.rows()[0].xyxy, scale) == pytest.approx([8, 12, 32, 36], abs=0.01)
    if name in ("voc", "coco"):
        assert image.unchecked


def test_a_second_batch_adds_to_yolo_labels_and_replaces_nothing():
    save("new/a.png", square("red"))
    predict("new", "--prelabel", "new", "--to", "yolo")
    Path("new/a.txt").write_text("corrected")
    save("new/b.png", square("blue"))
    assert "1 had labels already" in predict("new", "--prelabel", "new", "--to", "yolo").stderr
    assert Path("new/a.txt").read_text() == "corrected"
    assert Path("new/b.txt").read_text().startswith("0 ")

    Path("new/classes.txt").write_text("red\nblue\n")
    Path("new/b.txt").unlink()
    with pytest.raises(InputError, match="would replace this file"):
        predict("new", "--prelabel", "new", "--to", "yolo")


def test_a_classifier_sorts_copies_into_class_folders_once():
    for file, colour in (("monday/1.png", "red"), ("tuesday/1.png", "red"), ("2.png", "blue"), ("unsure.png", None)):
        save(f"new/{file}", square(colour))
    for _ in range(2):
        predict("new", "--prelabel", "new/sorted", "--min-score", "0.5", model="classification")
        assert files_in("new/sorted") == ["blue/2.png", "red/monday-1.png", "red/tuesday-1.png"]


def test_images_that_would_share_a_label_file_get_a_warning():
    save("new/a.jpg", square("red"))
    save("new/a.png", square("blue"))
    assert "Warning: new/a.png" in predict("new", "--prelabel", "new").stderr
    assert "red" in Path("new/a.xml").read_text()


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("detection", ["a.mp4", "--draw", "."], "folder of its own"),
        ("detection", ["a.mp4", "--prelabel", "out"], "only images"),
        ("detection", ["a.png", "--to", "coco"], "Add --prelabel"),
        ("detection", ["a.png", "--prelabel", "out", "--to", "pdf"], "--to voc or "),
        ("classification", ["a.png", "--prelabel", "out", "--to", "voc"], "no labels for classification"),
        ("detection", ["b.mp4"], "no such file"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(model, arguments, message):
    save("a.png", square())
    save_video("a.mp4", [square()])
    with pytest.raises(InputError, match=message):
        predict(*arguments, model=model)
    assert sorted(path.name for path in Path().iterdir()) == ["a.mp4", "a.png"]
