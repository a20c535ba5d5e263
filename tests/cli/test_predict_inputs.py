"""What `predict` takes for a video, and what its drawings may replace."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from square_finder import SquareFinder, save, square
from typer.testing import CliRunner
from videos import read_frames, save_animation, save_video

from shardline.cli.main import app
from shardline.inference import runtimes

RED_THEN_BLUE = [square("red"), square("blue")]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtimes, "open_runtime", SquareFinder)


def predict(*arguments):
    result = CliRunner().invoke(app, ["predict", "model", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_animations_and_bare_streams_are_videos_by_name_and_in_a_folder():
    Path("clips").mkdir()
    for name in ("a.gif", "b.png", "c.webp"):
        save_animation(f"clips/{name}", RED_THEN_BLUE)
    save_video("clips/d.h264", RED_THEN_BLUE)
    save_video("clips/e.mjpeg", RED_THEN_BLUE, codec="mjpeg", pix_fmt="yuvj420p")
    files = sorted(map(str, Path("clips").iterdir()))
    for inputs in (["clips"], files):
        lines = map(json.loads, predict(*inputs, "--json", "--draw", "drawn").stdout.splitlines())
        found = [(line["file"], line["predictions"][0]["label"]) for line in lines]
        assert found == [(file, label) for file in files for label in ("red", "blue")]
    assert [len(read_frames(path)) for path in Path("drawn").iterdir()] == 5 * [2]


def test_a_still_gif_and_a_tiff_with_pages_stay_images():
    save("mixed/still.gif", square())
    save_animation("mixed/pages.tif", RED_THEN_BLUE)
    save_animation("mixed/moving.gif", RED_THEN_BLUE)
    result = predict("mixed", "mixed/still.gif", "--json")
    files = [image["file"] for image in json.loads(result.stdout)["images"]]
    assert files == ["mixed/pages.tif", "mixed/still.gif", "mixed/still.gif"]
    assert "Left out 1 video" in result.stderr


def test_drawings_replace_earlier_drawings_and_nothing_else():
    save("album/a.jpg", square("blue"))
    save_video("album/b.mp4", [square("blue")])
    Path("album/b-2.mp4").mkdir()
    originals = contents("album")
    for colour, channel in (("red", 0), ("blue", 2)):
        save("a.png", square(colour))
        save_video("b.mov", [square(colour)])
        predict("a.png", "b.mov", "--draw", "album")
        assert contents("album").items() > originals.items()
        assert contents("album").keys() - originals.keys() == {"a-2.jpg", "b-3.mp4"}
        assert Image.open("album/a-2.jpg").getpixel((20, 30))[channel] > 180
        assert read_frames("album/b-3.mp4")[0].pixels[30, 20, channel] > 180


def test_a_photo_in_a_subfolder_or_behind_a_link_is_not_replaced():
    for name in ("1.jpg", "2.jpg", "monday/1.jpg"):
        save(f"photos/{name}", square())
    shutil.copy("photos/2.jpg", "elsewhere.jpg")
    Path("photos/monday/2.jpg").symlink_to(Path("elsewhere.jpg").absolute())
    originals = contents("photos/monday")
    predict("photos", "--draw", "photos/monday")
    assert contents("photos/monday").items() > originals.items()


def test_a_very_wide_video_is_drawn():
    save_video("belt.mkv", [square(height=20, width=20_000)], codec="ffv1")
    predict("belt.mkv", "--draw", "drawn")
    assert read_frames("drawn/belt.mp4")[0].pixels.shape == (16, 16_384, 3)


def test_a_usage_error_shows_no_password():
    result = CliRunner().invoke(app, ["serve", "model", "rtsp://viewer:made-up@127.0.0.1:9/1"])
    assert result.exit_code == 2
    assert "rtsp://***@127.0.0.1:9/1" in result.output
