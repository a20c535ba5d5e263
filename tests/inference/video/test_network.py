import json
import socket
import threading
import traceback
from itertools import groupby, pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from cameras import LOGIN, camera
from loopback import serving
from square_finder import SquareFinder, square
from typer.testing import CliRunner
from videos import noise, read_frames, save_video

import shardline
from shardline.cli.main import app
from shardline.inference import runtimes
from shardline.inference.video import network
from shardline.inference.video.kinds import stream_address

SCHEMES = ["rtsp", "http"]


@pytest.fixture(autouse=True)
def impatient(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(network, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr(network, "GIVE_UP_SECONDS", 1)
    monkeypatch.setattr(runtimes, "open_runtime", SquareFinder)


def save_playlist(name, segment):
    Path(name).write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{segment}\n#EXT-X-ENDLIST\n")


def files():
    """Serves the current folder."""
    return serving(SimpleNamespace(answer=lambda handler, _: handler.reply(200, Path(handler.path[1:]).read_bytes())))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_stream_is_taken_up_again_and_its_secrets_appear_nowhere(scheme, caplog, capfd):
    outputs = ["--json", "--draw", "out", "--csv", "out/found.csv", "--crops", "out/crops"]
    with camera(scheme, 15 * [square("red")], 15 * [square("blue")]) as host:
        address = f"{scheme}://{LOGIN}@{host}/made-up-key?token=made-up"
        done = CliRunner().invoke(app, ["predict", "model", address, *outputs], catch_exceptions=False)
    *frames, end = map(json.loads, done.stdout.splitlines())
    assert [label for label, _ in groupby(frame["predictions"][0]["label"] for frame in frames)] == ["red", "blue"]
    assert all(a["frame"] < b["frame"] and a["time"] < b["time"] for a, b in pairwise(frames))
    assert {line["file"] for line in [*frames, end]} == {f"{scheme}://{host}"}
    assert "has sent no frame" in end["message"]
    assert done.exit_code == 2
    assert caplog.text.count("Reconnecting") == 2
    [drawn] = Path("out").glob("*.mp4")
    assert len(read_frames(drawn)) == len(frames)
    written = [done.output, caplog.text, *capfd.readouterr(), Path("out/found.csv").read_text(), *Path().rglob("*")]
    assert not [text for text in map(str, written) if "made" in text or "viewer" in text]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_wrong_password_is_named_as_the_cause_and_not_shown(scheme):
    address = scheme + "://viewer:wrong-one@{}/1"
    with camera(scheme, [square()]) as host, pytest.raises(shardline.InputError, match="401") as raised:
        next(shardline.load("model").stream(address.format(host)))
    assert "wrong-one" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_leaving_the_loop_ends_the_reading(scheme):
    with camera(scheme, 500 * [square()]) as host:
        frames = shardline.load("model").stream(Path(f"{scheme}://{LOGIN}@{host}/1"))
        assert next(frames).label == "red"
        frames.close()
        assert "read-ahead" not in [thread.name for thread in threading.enumerate()]


def test_a_server_that_says_nothing_is_given_up(monkeypatch):
    monkeypatch.setattr(network, "SILENT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(shardline.InputError, match="no answer"):
        read_frames(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/1")


def test_videos_with_an_end_are_read_whole_and_once():
    for name in ("a.mp4", "b.mkv", "c.ts"):
        save_video(name, 30 * [square()])
    save_playlist("c.m3u8", "c.ts")
    with files() as address:
        done = shardline.predict("model", [f"{address}/{name}" for name in ("a.mp4", "b.mkv", "c.m3u8")])
    names = [address, f"{address} (2)", f"{address} (3)"]
    assert [(found.file, found.frame) for found in done.results] == [(name, n) for name in names for n in range(30)]
    assert not done.skipped


def test_a_video_that_needs_a_server_that_can_seek_is_to_be_downloaded():
    save_video("a.mp4", noise(30, 240, 320))  # FFmpeg can go back in a file that fits its buffer
    with files() as address, pytest.raises(shardline.InputError, match="Download it"):
        read_frames(f"{address}/a.mp4")


def test_a_playlist_opens_no_local_file():
    private = save_video(Path("private.ts").absolute(), 10 * [square()])
    save_playlist("a.m3u8", f"file://{private}")
    with files() as address, pytest.raises(shardline.InputError, match="cannot be opened"):
        read_frames(f"{address}/a.m3u8")


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("RTSP://me:p@ss@camera:554/key", "rtsp://camera:554"),
        ("https://[::1]/user=me&password=secret", "https://[::1]"),
        ("rtsp://me:1234/secret@camera/1", "rtsp://…"),
        ("http://camera/?password=se@cret", "http://…"),
    ],
)
def test_a_streams_name_has_no_part_that_may_be_secret(typed, name):
    assert stream_address(typed).name == name


@pytest.mark.parametrize(
    "typed", ["rtsp://me:made/up@127.0.0.1/1", "http://me:made#up@127.0.0.1", "http://", "rtmp://made"]
)
def test_an_address_that_cannot_be_read_is_refused_without_its_text(typed):
    with pytest.raises(shardline.InputError, match=r"^\w+://…: ") as raised:
        stream_address(typed)
    assert "made" not in str(raised.value)
