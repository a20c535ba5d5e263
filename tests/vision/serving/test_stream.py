import numpy as np
import pytest
from square_finder import SquareFinder, square
from videos import save_video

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
