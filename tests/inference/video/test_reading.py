import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc
from square_finder import encoded
from videos import noise, read_frames, save_animation, save_video

from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video import reading, recording
from shardline.inference.video.opening import open_frames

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
        ("a.flv", "flv"),
        ("a.h264", "libx264"),
        ("a.h265", "libx265"),
        ("a.m2v", "mpeg2video"),
    ],
)
def test_each_container_gives_every_frame_with_its_time(tmp_path, name, codec):
    frames = read_frames(save_video(tmp_path / name, 11 * [UPRIGHT], codec=codec))
    assert [frame.index for frame in frames] == list(range(11))
    assert [frame.time for frame in frames] == pytest.approx([index / 10 for index in range(11)])
    assert_alike(frames[-1].pixels, UPRIGHT)


@pytest.mark.parametrize("part_header", ["", "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n"])
def test_mjpeg_is_read_bare_and_as_a_web_camera_sends_it(tmp_path, part_header):
    jpeg = encoded(UPRIGHT, "JPEG", quality=95)
    content = 5 * (part_header.format(len(jpeg)).encode() + jpeg + (b"\r\n" if part_header else b""))
    (tmp_path / "a.mjpg").write_bytes(content)
    frames = read_frames(tmp_path / "a.mjpg")
    assert len(frames) == 5
    assert_alike(frames[-1].pixels, UPRIGHT)
    (tmp_path / "a.mjpg").write_bytes(content[:-100])
    with pytest.raises(UnreadableInput, match="cut off"):
        read_frames(tmp_path / "a.mjpg")


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.avif"])
def test_an_animation_gives_every_frame_with_its_time(tmp_path, name):
    shown = [UPRIGHT, UPRIGHT[::-1], UPRIGHT[:, ::-1]]
    frames = read_frames(save_animation(tmp_path / name, shown, duration=[40, 500, 40], quality=100))
    assert [(frame.index, frame.time) for frame in frames] == [(0, 0), (1, 0.04), (2, 0.54)]
    for frame, expected in zip(frames, shown, strict=True):
        assert_alike(frame.pixels, expected)


def test_the_still_before_an_animated_png_is_no_frame(tmp_path):
    still, *shown = noise(3)
    frames = read_frames(save_animation(tmp_path / "a.png", [still, *shown], default_image=True))
    assert [frame.index for frame in frames] == [0, 1]
    np.testing.assert_array_equal([frame.pixels for frame in frames], shown)


@pytest.mark.parametrize(
    ("size", "matrix", "is_tagged"),
    [
        ((720, 1280), Colorspace.ITU709, False),
        ((1280, 720), Colorspace.ITU709, False),
        ((576, 720), Colorspace.ITU601, False),
        ((854, 480), Colorspace.ITU601, False),
        ((720, 1280), Colorspace.ITU601, True),
    ],
)
def test_untagged_colours_are_bt709_in_hd_and_bt601_below(tmp_path, size, matrix, is_tagged):
    green = np.full((*size, 3), (30, 200, 60), np.uint8)
    planes = av.VideoFrame.from_ndarray(green).reformat(format="yuv420p", dst_colorspace=matrix).to_ndarray()
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=10, height=size[0], width=size[1])
        if is_tagged:
            stream.codec_context.colorspace = matrix
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")) + stream.encode(None))
    np.testing.assert_allclose(read_frames(tmp_path / "a.mp4")[0].pixels[9, 9], green[0, 0], atol=4)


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
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mkv", "libx264", {}),
        ("a.avi", "mpeg4", {}),
        ("a.wmv", "wmv2", {}),
        ("a.flv", "flv", {}),
        ("a.ts", "libx264", {}),
        ("a.m2ts", "libx265", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.ogv", "libvpx", {"page_duration": "1"}),
        ("a.h264", "libx264", {}),
    ],
)
def test_a_cut_off_video_gives_its_frames_and_then_an_error(tmp_path, name, codec, options):
    path = save_video(tmp_path / name, noise(40), codec=codec, options=options)
    assert len(read_frames(path)) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])  # at no packet's end
    frames = []
    with pytest.raises(UnreadableInput, match="cut off") as raised, open_frames(str(path)) as video:
        for batch in video.batches(8):
            frames += batch
    assert 10 < len(frames) < 35
    assert f"only {len(frames)} frames" in str(raised.value)


@pytest.mark.parametrize(("name", "packet_size"), [("a.ts", 188), ("a.mpg", 2048)])
def test_a_stream_that_is_cut_off_between_two_packets_of_a_frame_is_noticed(tmp_path, name, packet_size):
    path = save_video(tmp_path / name, noise(3, 240, 320))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 6 // packet_size * packet_size])
    with pytest.raises(UnreadableInput, match="cut off"):
        read_frames(path)


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_a_cut_off_animation_is_noticed(tmp_path, name):
    path = save_animation(tmp_path / name, noise(4))
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(UnreadableInput, match=r"cut off .* only 3 frames"):
        read_frames(path)


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize("rate", [Fraction(1, 10), 1])
@pytest.mark.parametrize(("name", "codec"), [("a.wmv", "wmv2"), ("a.flv", "flv"), ("a.flv", "libx264")])
def test_a_time_lapse_is_no_damage(tmp_path, name, codec, rate, count):
    assert len(read_frames(save_video(tmp_path / name, noise(count), codec=codec, rate=rate))) == count


def test_a_live_recording_that_states_no_size_is_no_damage(tmp_path):
    assert len(read_frames(save_video(tmp_path / "a.mkv", noise(5), options={"live": "1"}))) == 5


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
        with pytest.raises(UnreadableInput, match=f"{name}: .*{cause}"):
            read_frames(tmp_path / name)
    with pytest.raises(UnreadableInput, match="no such file"):
        read_frames(tmp_path / "missing.mp4")


def test_frames_past_the_limit_are_refused(tmp_path, monkeypatch):
    for module in (reading, recording):
        monkeypatch.setattr(module, "MAX_FRAME_PIXELS", 1000)
    with pytest.raises(UnreadableInput, match="limit of 1,000 pixels"):
        read_frames(save_video(tmp_path / "large.mp4", noise(3)))


def test_large_frames_come_in_smaller_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "BATCH_PIXELS", 3 * 48 * 64)
    with open_frames(str(save_video(tmp_path / "a.mp4", noise(7)))) as video:
        assert [len(batch) for batch in video.batches(8)] == [3, 3, 1]


def test_leaving_early_ends_the_decoding_thread(tmp_path):
    before = threading.active_count()
    with open_frames(str(save_video(tmp_path / "a.mp4", noise(40)))) as video:
        next(video.batches(1))
        assert threading.active_count() == before + 1
    assert threading.active_count() == before
