import shutil
from fractions import Fraction

import cv2
import numpy as np
import pytest
from videos import noise, read_frames

from shardline.inference.video.writing import write_video


def test_frames_keep_their_times_and_colours_whatever_their_size(tmp_path):
    times = [0, 0.02, 0.5, 0.53]
    sizes = [(47, 63), (47, 63), (96, 128), (47, 63)]
    path = tmp_path / "new/50%d é.mp4"
    with write_video(str(path), Fraction(30)) as writer:
        for time, size in zip(times, sizes, strict=True):
            writer.write(np.full((*size, 3), (200, 60, 30), np.uint8), time)
    frames = read_frames(path)
    assert [frame.time for frame in frames] == pytest.approx(times)
    for frame in frames:
        assert frame.pixels.shape == (48, 64, 3)
        np.testing.assert_allclose(frame.pixels[20, 20], (200, 60, 30), atol=4)


def test_an_interruption_leaves_a_file_that_another_library_plays(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_video(str(tmp_path / "a.mp4"), Fraction(25)) as writer:
        for index, pixels in enumerate(noise(12)):
            writer.write(pixels, index / 25)
        raise KeyboardInterrupt
    player = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert (player.get(cv2.CAP_PROP_FRAME_COUNT), player.get(cv2.CAP_PROP_FPS)) == (12, 25)
    assert [player.read()[0] for _ in range(13)] == 12 * [True] + [False]


def test_a_file_that_was_never_closed_plays_too(tmp_path):
    with write_video(str(tmp_path / "a.mp4"), Fraction(25)) as writer:
        for index, pixels in enumerate(noise(250)):
            writer.write(pixels, index / 25)
        shutil.copy(tmp_path / "a.mp4", tmp_path / "crashed.mp4")
    assert len(read_frames(tmp_path / "crashed.mp4")) >= 120


def test_no_frames_leave_no_file(tmp_path):
    with write_video(str(tmp_path / "a.mp4"), Fraction(25)):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("size", "written"), [((20, 20_000), (16, 16_384)), ((40_000, 1), (16_384, 2))])
def test_frames_that_are_too_long_for_the_codec_are_scaled_down(tmp_path, size, written):
    with write_video(str(tmp_path / "a.mp4"), Fraction(25)) as writer:
        writer.write(np.zeros((*size, 3), np.uint8), 0)
    assert read_frames(tmp_path / "a.mp4")[0].pixels.shape[:2] == written
