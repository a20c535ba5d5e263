import numpy as np
import pytest

from shardline.core.data.instances import Instances
from shardline.inference.drawing import draw_answers
from shardline.tasks.classification.task import from_probabilities


def painted(boxes, size=(400, 400)):
    """Which pixels of a black image the answers change. A box is left, top, right, bottom in pixels."""
    width, height = size
    corners = np.divide(boxes, [width, height, width, height])[:, [1, 0, 3, 2]]
    answers = Instances(np.ones(len(boxes), int), corners, np.full(len(boxes), 0.9))
    image = draw_answers(np.zeros((height, width, 3), np.uint8), answers, len(boxes) * ["a long class name"])
    return np.asarray(image).any(axis=2)


@pytest.mark.parametrize("size", [(400, 400), (3000, 2000)])
def test_no_tag_and_no_line_hides_a_small_box_in_a_crowd(size):
    boxes = [(left, top, left + 8, top + 8) for left in range(2, 200, 16) for top in range(2, 100, 16)]
    changed = painted(boxes, size)
    for left, top, right, bottom in boxes:
        assert changed[top:bottom, left:right].mean() <= 0.16
        assert changed[top - 1, left:right].all()
    assert changed[100:].any()  # those at the crowd's edge have their tags


@pytest.mark.parametrize("box", [(100, 100, 108, 108), (0, 0, 8, 8), (392, 392, 400, 400), (0, 0, 400, 400)])
def test_a_box_by_itself_has_its_tag_wherever_it_is(box):
    changed = painted([box])
    has_solid_tag = np.lib.stride_tricks.sliding_window_view(changed, (8, 40)).all(axis=(2, 3)).any()
    assert has_solid_tag
    left, top, right, bottom = box
    assert not changed[(top + bottom) // 2, (left + right) // 2]


def test_a_box_without_area_and_an_answer_without_a_box_are_drawn():
    assert painted([(400, 400, 400, 400), (0, 0, 0, 0)]).any()
    image = draw_answers(np.zeros((100, 100, 3), np.uint8), from_probabilities(np.array([0.9])), ["cat"])
    assert image.getbbox()[:2] == (0, 0)


@pytest.mark.parametrize("box", [(100, 120, 140, 80), (410, 10, 450, 50), (-50, -50, -10, -10)])
def test_a_box_that_is_upside_down_or_off_the_image_is_still_drawn(box):
    assert painted([box]).any()
