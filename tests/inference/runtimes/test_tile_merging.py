"""The NumPy merge around a TFLite file gives what the SavedModel's does."""

import numpy as np
import pytest

from shardline.inference.runtimes.tile_merging import merge_tiles
from shardline.models.graph.merging import merge
from shardline.models.graph.tiles import detections_in_image, windows_and_cores
from shardline.models.runtime import tf
from shardline.models.tiling import Tiling
from shardline.tasks import TASKS

MOST = 30


def tile_outputs(windows, shape, objects, rng):
    """Each window sees its part of the same random objects, a little out of place."""
    centres = rng.uniform(0, shape, (objects, 2))
    sides = rng.uniform(8, 160, (objects, 2))
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    classes = rng.integers(1, 3, objects)
    outputs = {
        "detection_boxes": np.zeros([len(windows), MOST, 4], np.float32),
        "detection_scores": rng.uniform(0.1, 1, [len(windows), MOST]).astype(np.float32),
        "detection_classes": np.zeros([len(windows), MOST], np.int32),
        "num_detections": np.zeros(len(windows), np.int32),
    }
    for row, (top, left, height, width) in enumerate(windows):
        moved = corners + rng.normal(0, 1, corners.shape) - [top, left, top, left]
        boxes = (moved / [height, width, height, width]).clip(0, 1)
        seen = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        outputs["detection_boxes"][row, : seen.sum()] = boxes[seen]
        outputs["detection_classes"][row, : seen.sum()] = classes[seen]
        outputs["num_detections"][row] = seen.sum()
    return outputs


@pytest.mark.parametrize(("shape", "objects"), [((320, 416), 25), ((90, 700), 8), ((60, 70), 3), ((300, 300), 0)])
@pytest.mark.parametrize("whole_image", [False, True])
def test_it_merges_as_the_saved_model_does(shape, objects, whole_image):
    tiling = Tiling(side=128, overlap=32, whole_image=whole_image)
    windows = tiling.windows(*shape)
    outputs = tile_outputs(windows, shape, objects, np.random.default_rng(0))
    detections = detections_in_image(outputs, *windows_and_cores(tf.constant(shape), tiling))
    merged = merge(detections, tf.constant(shape, tf.float32), tiling, MOST)
    [expected] = TASKS["detection"].read_outputs({name: values[None] for name, values in merged.items()})

    found = merge_tiles(dict(zip(windows, TASKS["detection"].read_outputs(outputs), strict=True)), shape, tiling, MOST)
    assert bool(len(found.scores)) == bool(objects)
    np.testing.assert_array_equal(found.scores, expected.scores)
    np.testing.assert_array_equal(found.classes, expected.classes)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-5)
