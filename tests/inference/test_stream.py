import pickle
from pathlib import Path

import numpy as np
import pytest
from square_finder import SquareFinder, save, square
from videos import save_animation, save_video

import shardline


def test_stream_gives_each_frame_its_result_in_pixels(tmp_path):
    clip = save_video(tmp_path / "clip.mp4", 9 * [square("red")] + [square("blue")])
    model = shardline.Model(SquareFinder())
    results = list(model.stream(clip))
    assert [(found.frame, found.label) for found in results[-2:]] == [(8, "red"), (9, "blue")]
    assert results[-1].seconds == pytest.approx(0.9)
    np.testing.assert_allclose(results[0].boxes, [[8, 12, 32, 36]], atol=1)
    assert results[0].draw().size == (64, 48)
    assert next(model.stream(clip, min_score=0.9)).labels == []
    with pytest.raises(shardline.InputError, match=r"other\.mp4: there is no such file"):
        next(model.stream(tmp_path / "other.mp4"))


def test_predict_leads_from_a_video_to_stream(tmp_path):
    frames = [square("red"), square("blue")]
    clip = save_video(tmp_path / "clip.mp4", frames)
    gif = save_animation(tmp_path / "clip.gif", frames)
    mjpeg = save_video(tmp_path / "clip.mjpeg", frames, codec="mjpeg", pix_fmt="yuvj420p")
    model = shardline.Model(SquareFinder())
    for video in (clip, gif, mjpeg, clip.read_bytes(), gif.read_bytes(), [clip], tmp_path, 0):
        with pytest.raises(shardline.InputError, match=r"model\.stream"):
            model.predict(video)
    for video in (clip, gif, mjpeg):
        assert [found.label for found in model.stream(video)] == ["red", "blue"]
    assert model.predict(save_animation(tmp_path / "still.gif", frames[:1])).label == "red"


@pytest.mark.parametrize("kind", [str, Path])
def test_predict_leads_from_an_address_to_stream_without_showing_its_secrets(kind):
    with pytest.raises(shardline.InputError, match=r"^rtsp://127.0.0.1:9: this is a network stream .*model\.stream"):
        shardline.Model(SquareFinder()).predict(kind("rtsp://viewer:made-up@1@127.0.0.1:9/secret-key"))


def test_arrays_and_frames_have_the_limits_of_image_files(tmp_path):
    sliver = np.zeros((2, 100_002, 3), np.uint8)
    model = shardline.Model(SquareFinder())
    with pytest.raises(shardline.InputError, match=r"images\[0\]: .* no side over 100,000"):
        model.predict([sliver])
    with pytest.raises(shardline.InputError, match=r"belt\.mkv: .* the limit for a side"):
        next(model.stream(save_video(tmp_path / "belt.mkv", [sliver], codec="ffv1")))


def test_a_folder_stands_for_the_images_below_it(tmp_path):
    for name, colour in (("a.png", "red"), ("day 2/b.png", "blue"), (".hidden/c.png", "red")):
        save(tmp_path / name, square(colour))
    save_video(tmp_path / "a.mov", [square()])
    model = shardline.Model(SquareFinder())
    expected = [(f"{tmp_path}/a.png", "red"), (f"{tmp_path}/day 2/b.png", "blue")]
    assert [(found.file, found.label) for found in model.predict(tmp_path)] == expected
    assert [(found.file, found.label) for found in model.predict(str(tmp_path / "day 2"))] == expected[1:]
    assert [(found.file, found.label) for found in model.predict([tmp_path, square()])] == [*expected, (None, "red")]


def test_a_result_and_an_error_come_back_from_another_process():
    model = shardline.Model(SquareFinder())
    found = model.predict(square())
    assert pickle.loads(pickle.dumps(found)).draw() == found.draw()
    with pytest.raises(shardline.InputError) as raised:
        model.predict("missing.png")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
