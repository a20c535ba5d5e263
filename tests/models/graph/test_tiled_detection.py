"""Cutting and merging, around a detector that boxes the pixels of each pure colour."""

import math

import cv2
import numpy as np
import pytest
from networks import spec_of

from shardline.core.images import MAX_PIXELS, MAX_SIDE, UnreadableImage
from shardline.models.graph.preprocessing import prepare
from shardline.models.graph.tiles import TILES_AT_ONCE, detect_in_tiles, windows_and_cores
from shardline.models.runtime import tf
from shardline.models.sizing import resize_for
from shardline.models.tile_choice import OVERLAP_SHARES, TILE_INPUT_SIDES
from shardline.models.tiling import Tiling

TILING = Tiling(side=128, overlap=32)
MOST = 50


def find_colours(images, extents):
    """Class 1 is red and class 2 is green."""
    assert len(images) <= TILES_AT_ONCE
    boxes = np.zeros((len(images), MOST, 4), np.float32)
    classes = np.zeros((len(images), MOST), np.int32)
    for number, image in enumerate(images.numpy()):
        row = 0
        for channel in (0, 1):
            _, _, regions, _ = cv2.connectedComponentsWithStats((image[..., channel] > 127).astype(np.uint8))
            for left, top, width, height, _ in regions[1:]:
                boxes[number, row] = np.array([top, left, top + height, left + width]) / np.tile(extents[number], 2)
                classes[number, row] = channel + 1
                row += 1
    return {
        "detection_boxes": boxes,
        "detection_scores": np.full(classes.shape, 0.9, np.float32),
        "detection_classes": classes,
        "num_detections": np.count_nonzero(classes, axis=1),
    }


def assert_found_once(shape, objects, tiling=TILING, tolerance=2.5):
    """Each object is a class id and four corners."""
    pixels = np.zeros((*shape, 3), np.uint8)
    for class_id, top, left, bottom, right in objects:
        pixels[top:bottom, left:right, class_id - 1] = 255
    spec = spec_of(size=(64, 64), tiling=tiling, max_merged_detections=MOST)
    outputs = detect_in_tiles(tf.constant(pixels), spec, find_colours, {})
    assert outputs["detection_boxes"].shape == (MOST, 4)
    assert outputs["num_detections"] == np.count_nonzero(outputs["detection_classes"]) == len(objects)
    boxes = outputs["detection_boxes"].numpy() * np.tile(shape, 2)
    for class_id, *corners in objects:
        of_class = boxes[outputs["detection_classes"].numpy() == class_id]
        assert np.abs(of_class - corners).max(axis=1).min() <= tolerance


@pytest.mark.parametrize("shape", [(1, 1), (128, 128), (129, 40), (224, 225), (90, 1000), (777, 513)])
@pytest.mark.parametrize("whole_image", [False, True])
def test_serving_cuts_the_tiles_that_training_saw(shape, whole_image):
    tiling = Tiling(side=128, overlap=32, whole_image=whole_image)
    windows, _ = windows_and_cores(tf.constant(shape), tiling)
    expected = [[top, left, top + height, left + width] for top, left, height, width in tiling.windows(*shape)]
    assert windows.numpy().tolist() == expected


def test_small_objects_are_found_once_wherever_the_edges_fall():
    places = [(top, left) for top in range(2, 290, 47) for left in range(0, 390, 58)]
    assert_found_once((320, 416), [(1, top, left, top + 24, left + 24) for top, left in places])


@pytest.mark.parametrize(
    "corners", [(20, 80, 60, 150), (70, 70, 160, 170), (60, 96, 100, 128), (10, 10, 300, 400)], ids=str
)
def test_the_parts_of_an_object_larger_than_the_overlap_are_joined(corners):
    assert_found_once((320, 416), [(1, *corners)])


def test_neighbours_and_other_classes_are_not_joined():
    assert_found_once((128, 224), [(1, 10, 60, 50, 170), (1, 56, 80, 96, 200), (2, 10, 70, 50, 160)])


def test_the_whole_image_adds_no_duplicates():
    tiling = Tiling(side=128, overlap=32, whole_image=True)
    assert_found_once((320, 416), [(1, 40, 30, 300, 390), (2, 100, 100, 114, 114)], tiling, tolerance=7)


def test_an_image_smaller_than_a_tile_and_an_empty_one():
    assert_found_once((50, 70), [(2, 10, 40, 30, 70)])
    assert_found_once((300, 300), [])


@pytest.mark.parametrize(("allowed", "refused"), [((7, 3104), (7, 3105)), ((6176, 6176), (6176, 6177))], ids=str)
def test_an_image_with_too_many_tiles_is_refused_before_the_network_runs(allowed, refused):
    class Reached(Exception):
        pass

    def network(images, extents):
        raise Reached

    spec = spec_of(size=(64, 64), tiling=TILING, max_merged_detections=MOST)
    TILING.check_size(*allowed)
    with pytest.raises(Reached):
        detect_in_tiles(tf.zeros([*allowed, 3], tf.uint8), spec, network, {})
    with pytest.raises(UnreadableImage, match="tiles of 128 px"):
        TILING.check_size(*refused)
    with pytest.raises(tf.errors.InvalidArgumentError, match="tiles"):
        detect_in_tiles(tf.zeros([*refused, 3], tf.uint8), spec, network, {})


def test_the_smallest_automatic_tiles_cover_the_largest_square_and_a_line_scan():
    side = TILE_INPUT_SIDES["fast"][1]
    tiling = Tiling(side=side, overlap=round(max(OVERLAP_SHARES) * side))
    for shape in (2 * [math.isqrt(MAX_PIXELS)], (2048, MAX_SIDE)):
        tiling.check_size(*shape)


def test_the_graph_of_a_model_without_tiles_limits_the_sides():
    fit = tf.function(lambda image: prepare(image, resize_for("detection", (64, 64)))[1], autograph=False)
    assert fit(tf.zeros([1, MAX_SIDE, 3], tf.uint8)).numpy().tolist() == [1, 64]
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit for a side"):
        fit(tf.zeros([1, MAX_SIDE + 1, 3], tf.uint8))
