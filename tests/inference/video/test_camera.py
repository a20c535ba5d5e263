import threading

import cv2
import numpy as np
import pytest
from videos import save_video

from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.opening import open_frames


def test_a_slow_reader_gets_the_latest_frame_and_learns_when_the_camera_has_gone(tmp_path, monkeypatch):
    """OpenCV plays a file in the camera's place, as fast as it can."""
    path = save_video(tmp_path / "a.mp4", 20 * [np.full((48, 64, 3), (220, 40, 40), np.uint8)])
    capture = cv2.VideoCapture(str(path))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: capture)
    threads_before = set(threading.enumerate())
    with open_frames(0) as camera:
        batches = camera.batches(8)
        for thread in set(threading.enumerate()) - threads_before:
            thread.join()
        [frame] = next(batches)
        assert frame.index == 19
        np.testing.assert_allclose(frame.pixels[0, 0], (220, 40, 40), atol=5)
        with pytest.raises(UnreadableInput, match="camera 0: it has stopped"):
            next(batches)
    assert not capture.isOpened()


@pytest.mark.parametrize("index", [63, 1400, -1])
def test_a_missing_camera_is_one_message(index, capfd):
    with pytest.raises(UnreadableInput, match=f"camera {index}: .* The first camera is 0"), open_frames(index):
        pass
    assert capfd.readouterr().err == ""
