import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc
from videos import noise, read_frames, save_video

from shardline.vision.video import reading
from shardline.vision.video.frames import UnreadableVideo, open_frames

UPRIGHT = np.full((48, 64, 3), 128, np.uint8)
UPRIGHT[:16, :32] = (220, 40, 40)
UPRIGHT[32:, :16] = (40, 40, 220)


def assert_alike(pixels, expected):
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 4


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("100% é:1.MOV", "mpeg4"),
        ("a.webm", "libvpx"),
        ("a.mkv", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
        ("a.wmv", "wmv2"),
    ],
)
def test_each_container_gives_every_frame_with_its_time(tmp_path, name, codec):
    frames = read_frames(save_video(tmp_path / name, 11 * [UPRIGHT], codec=codec))
    assert [frame.index for frame in frames] == list(range(11))
    assert [frame.time for frame in frames] == pytest.approx([index / 10 for index in range(11)])
    assert_alike(frames[-1].pixels, UPRIGHT)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_frames_are_turned_as_the_metadata_says(tmp_path, quarter_turns, mirrored):
    stored = np.rot90(UPRIGHT[:, ::-1] if mirrored else UPRIGHT, -quarter_turns)
    path = save_video(tmp_path / "phone.mov", 2 * [stored], rotation=90 * quarter_turns, mirrored=mirrored)
    assert_alike(read_frames(path)[1].pixels, UPRIGHT)


def test_a_variable_frame_rate_gives_true_times(tmp_path):
    times = [0, 0.033, 0.05, 0.4, 0.433, 2.5]
    frames = read_frames(save_video(tmp_path / "phone.mp4", noise(6), times))
    assert [frame.time for frame in frames] == pytest.approx(times)


def test_pixels_that_are_not_square_are_stretched(tmp_path):
    path = save_video(tmp_path / "tape.mp4", [UPRIGHT[:, ::2]], sample_aspect_ratio=Fraction(2))
    assert read_frames(path)[0].pixels.shape == UPRIGHT.shape


@pytest.mark.heavy
def test_hdr_is_converted_to_ordinary_colours(tmp_path):
    dull_green = np.full((48, 64, 3), (110, 160, 100), np.uint8)
    tags = {"color_trc": ColorTrc.ARIB_STD_B67, "color_primaries": ColorPrimaries.BT2020, "pix_fmt": "yuv420p10le"}
    red, green, _ = read_frames(save_video(tmp_path / "hdr.mov", [dull_green], **tags))[0].pixels[0, 0].tolist()
    assert green - red > 70  # the wide gamut's green is a stronger one


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.mp4", "libx264", {"movflags": "faststart"}), ("a.mkv", "libx264", {}), ("a.avi", "mpeg4", {})],
)
def test_a_cut_off_video_gives_its_frames_and_then_an_error(tmp_path, name, codec, options):
    path = save_video(tmp_path / name, noise(40), codec=codec, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames = []
    with pytest.raises(UnreadableVideo, match="cut off") as raised, open_frames(str(path)) as video:
        for batch in video.batches(8):
            frames += batch
    assert 10 < len(frames) < 35
    assert f"only {len(frames)} frames" in str(raised.value)


def test_sound_that_outlasts_the_frames_is_no_damage(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        video = container.add_stream("libx264", rate=10, width=64, height=48)
        sound = container.add_stream("aac", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24_000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(video.encode(av.VideoFrame.from_ndarray(UPRIGHT)) + video.encode(None))
        container.mux(sound.encode(silence) + sound.encode(None))
    assert len(read_frames(tmp_path / "a.mp4")) == 1


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_metadata_need_not_be_in_utf_8(tmp_path, name):
    path = save_video(tmp_path / name, noise(2), codec="mpeg4")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert len(read_frames(path)) == 2


def test_files_that_are_no_videos_are_refused_by_name(tmp_path):
    whole = save_video(tmp_path / "whole.mp4", noise(10)).read_bytes()
    causes = {
        "empty.mp4": (b"", "empty"),
        "no-index.mp4": (whole[: len(whole) // 2], "cut off before its index"),
        "text.mp4": (b"hello" * 100, "not a video"),
        "playlist.mp4": (b"ffconcat version 1.0\nfile whole.mp4\n", "not a video"),
    }
    for name, (content, cause) in causes.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UnreadableVideo, match=f"{name}: .*{cause}"):
            read_frames(tmp_path / name)
    with pytest.raises(UnreadableVideo, match="no such file"):
        read_frames(tmp_path / "missing.mp4")


def test_frames_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FRAME_PIXELS", 1000)
    with pytest.raises(UnreadableVideo, match="limit of 1,000 pixels"):
        read_frames(save_video(tmp_path / "large.mp4", noise(3)))


def test_large_frames_come_in_smaller_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_PIXELS", 3 * 48 * 64)
    with open_frames(str(save_video(tmp_path / "a.mp4", noise(7)))) as video:
        assert [len(batch) for batch in video.batches(8)] == [3, 3, 1]


def test_leaving_early_ends_the_decoding_thread(tmp_path):
    before = threading.active_count()
    with open_frames(str(save_video(tmp_path / "a.mp4", noise(40)))) as video:
        next(video.batches(1))
        assert threading.active_count() == before + 1
    assert threading.active_count() == before
