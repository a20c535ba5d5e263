import numpy as np
import pytest
from PIL import ImageColor
from square_finder import square
from wary_finder import CORNER, WaryFinder

import shardline
from shardline.core.data.instances import Instances
from shardline.core.data.masks import BoxMask, mask_column
from shardline.inference.drawing import COLOURS, draw_answers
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


def test_a_mask_is_tinted_inside_a_solid_edge_and_the_rest_of_its_box_is_left_alone():
    pixels = square(height=480, width=640)
    found = shardline.Model(WaryFinder(task="segmentation")).predict(pixels)
    drawn = np.asarray(found.draw())
    inner_box = np.s_[120:360, 80:320]
    np.testing.assert_array_equal((drawn != pixels).any(axis=2)[inner_box], found.masks[0][inner_box])
    colour = ImageColor.getrgb(COLOURS[2])
    assert tuple(drawn[240, 260]) == colour != tuple(drawn[260, 260])


@pytest.mark.parametrize("box", [(1, 1, 1, 1), (0.5, 0.5, 0.501, 0.501), (0.6, 0.6, 0.2, 0.2), (-1, -1, 2, 2)])
def test_a_mask_in_any_box_is_drawn(box):
    masks = mask_column([BoxMask(box, CORNER.tobytes())])
    answers = Instances(np.ones(1, int), np.array([box]), np.ones(1), masks=masks)
    assert draw_answers(np.zeros((100, 100, 3), np.uint8), answers, ["cat"]).getbbox()


def test_several_labels_hide_none_of_each_other():
    answers = from_probabilities(np.array([0.9, 0.8, 0.7]))
    image = draw_answers(np.zeros((100, 100, 3), np.uint8), answers, 3 * ["cat"])
    colours = list(dict.fromkeys(map(tuple, np.asarray(image)[:, 0].tolist())))
    assert colours == [*map(ImageColor.getrgb, COLOURS[:3]), (0, 0, 0)]
