"""How each task reads the serving signature's outputs, and picks its answers."""

import numpy as np
import pytest

from shardline.tasks import TASKS

OUTPUTS = {
    "detection": {
        "detection_boxes": np.array([[[0.125, 0.25, 0.5, 0.75], [0, 0, 1, 1], [0, 0, 0, 0]]], np.float32),
        "detection_scores": np.array([[0.75, 0.25, 0]], np.float32),
        "detection_classes": np.array([[3, 1, 0]], np.int32),
        "num_detections": np.array([2], np.int32),
    },
    "classification": {"probabilities": np.array([[0, 0.25, 0, 0.75]], np.float32)},
}
OUTPUTS["multilabel"] = OUTPUTS["classification"]
OUTPUTS["segmentation"] = OUTPUTS["detection"] | {
    "detection_masks": np.stack([np.eye(28), np.tri(28), np.zeros((28, 28))], dtype=np.float32)[None]
}


def test_a_detectors_padding_is_dropped():
    [found] = TASKS["detection"].read_outputs(OUTPUTS["detection"])
    assert (found.classes.tolist(), found.scores.tolist()) == ([3, 1], [0.75, 0.25])
    assert found.boxes.tolist() == [[0.125, 0.25, 0.5, 0.75], [0, 0, 1, 1]]


@pytest.mark.parametrize("name", TASKS)
def test_a_prediction_is_a_copy_that_gives_the_outputs_back(name):
    outputs = {key: values.copy() for key, values in OUTPUTS[name].items()}
    [found] = TASKS[name].read_outputs(outputs)
    for values in outputs.values():
        values.fill(0)
    np.testing.assert_equal(TASKS[name].as_outputs(found, 3), {key: rows[0] for key, rows in OUTPUTS[name].items()})


@pytest.mark.parametrize(
    ("name", "thresholds", "expected"),
    [
        ("detection", {}, [3]),
        ("detection", {1: 0.25, 3: 0.75}, [3, 1]),
        ("detection", {1: 0.25, 3: 0.75000001}, [1]),
        ("classification", {}, [3]),
        ("classification", {1: 0, 3: 0.75}, [3]),
        ("classification", {1: 0, 3: 0.75000001}, []),
    ],
)
def test_answers_reach_their_classs_threshold(name, thresholds, expected):
    [found] = TASKS[name].read_outputs(OUTPUTS[name])
    assert TASKS[name].answers(found, thresholds).classes.tolist() == expected
