"""The three forms of a mask give the same pixels."""

import json
import pickle

import numpy as np
import pytest
from pycocotools import mask as coco

from shardline.core.data.dataset import Example, read_examples, stored_row, write_examples
from shardline.core.data.instances import Appearance, Box, Instances
from shardline.core.data.masks import WHOLE_IMAGE, BoxMask, Outline, RunLengths, rectangle
from shardline.core.data.sources import Source

SIZE = (60, 80)


def pixels_of(mask, size=SIZE):
    return coco.decode(mask.run_lengths(size)).astype(bool)


def ring_and_dot():
    rows, columns = np.indices(SIZE)
    radius = np.hypot(rows - 30, columns - 30)
    return ((radius > 10) & (radius < 25)) | (np.hypot(rows - 10, columns - 70) < 6)


def test_an_outline_has_the_pixels_that_pycocotools_gives_its_polygons():
    polygons = [[3, 4, 40.5, 9, 22, 51], [50, 10, 75, 10, 75, 30, 50, 30]]
    outline = Outline(tuple(tuple((np.reshape(own, (-1, 2)) / SIZE[::-1]).ravel()) for own in polygons))
    assert outline.run_lengths(SIZE) == coco.merge(coco.frPyObjects(polygons, *SIZE))


@pytest.mark.parametrize("form", [RunLengths.of, lambda pixels: RunLengths.of(pixels).outline(SIZE)])
def test_holes_and_several_parts_survive_in_any_part_and_at_any_size(form):
    pixels = ring_and_dot()
    mask = form(pixels)
    assert (pixels_of(mask) != pixels).sum() < 0.04 * pixels.sum()
    assert not pixels_of(mask)[25:36, 25:36].any()
    assert (mask.within((0, 0.5, 0.5, 1), (30, 40)) != pixels[:30, 40:]).mean() < 0.02
    assert (pixels_of(mask, (120, 160)) != pixels.repeat(2, 0).repeat(2, 1)).mean() < 0.03


def test_a_traced_rectangle_keeps_its_edges_and_an_empty_mask_has_no_polygon():
    pixels = pixels_of(rectangle((0.25, 0.5, 0.75, 1)))
    assert pixels.sum() == 30 * 40
    np.testing.assert_array_equal(pixels_of(RunLengths.of(pixels).outline(SIZE)), pixels)
    empty = RunLengths.of(np.zeros(SIZE)).outline(SIZE)
    assert (empty.polygons, pixels_of(empty).any()) == ((), False)


@pytest.mark.parametrize("seed", range(20))
def test_a_models_run_lengths_are_cocos_own_also_at_the_images_edges(seed):
    rng = np.random.default_rng(seed)
    starts = rng.choice([0, 0.13, 0.4], 2)
    ends = rng.choice([0.41, 0.77, 1], 2)
    mask = BoxMask((*starts, *ends), rng.choice([0, 255, 255], (4, 4)).astype(np.uint8).tobytes())
    assert mask.run_lengths(SIZE) == RunLengths.of(mask.within(WHOLE_IMAGE, SIZE)).run_lengths(SIZE)


def test_a_models_mask_is_stretched_over_its_box():
    mask = BoxMask((0.25, 0.5, 0.75, 1), bytes([255, 0, 255, 0]))
    np.testing.assert_array_equal(pixels_of(mask), pixels_of(rectangle((0.25, 0.5, 0.75, 0.75))))


def test_masks_and_several_labels_come_back_from_examples_jsonl_and_a_pickle(tmp_path):
    masks = [rectangle((0, 0, 0.5, 0.5)), None, RunLengths.of(ring_and_dot())]
    objects = Instances.of([Box(0, 0, 1, 1, 3, mask=mask) for mask in masks])
    labelled = [objects, Instances.of_classes(2, 5), Instances.of_classes(2), Instances.of([Box(0, 0, 1, 1, 3)])]
    examples = [Example("a", Source("a"), "", *SIZE, "train", instances) for instances in labelled]
    write_examples(str(tmp_path / "examples.jsonl"), examples)
    assert list(read_examples(str(tmp_path / "examples.jsonl"))) == examples
    assert pickle.loads(pickle.dumps(objects)) == objects
    without_masks = json.loads(json.dumps(stored_row(examples[-1])))
    assert (without_masks["boxes"], "masks" in without_masks) == ([[0, 0, 1, 1, 3, False, False]], False)


def test_the_images_appearance_stays_with_any_of_its_rows():
    found = Instances(np.arange(3), appearance=Appearance(0.25))
    assert pickle.loads(pickle.dumps(found[1:])).appearance == Appearance(0.25)
