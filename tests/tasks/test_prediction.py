import json

import numpy as np

from shardline.tasks import TASKS
from shardline.tasks.prediction import Corners, Prediction

LABELS = {1: "cat", 3: "dog"}
DETECTOR_OUTPUTS = {
    "detection_boxes": np.array([[0.125, 0.25, 0.5, 0.75], [0, 0, 0, 0]], np.float32),
    "detection_scores": np.array([0.75, 0], np.float32),
    "detection_classes": np.array([3, 0], np.int32),
    "num_detections": np.array(1, np.int32),
}
CLASSIFIER_OUTPUTS = {"probabilities": np.array([0, 0.25, 0, 0.75], np.float32)}


def answers_as_json(task, outputs):
    answers = TASKS[task].answers(Prediction.from_signature(outputs), LABELS, {})
    return json.dumps([answer.as_json() for answer in answers])


def test_a_detectors_padding_is_dropped():
    detections = Prediction.from_signature(DETECTOR_OUTPUTS).detections()
    assert detections == [(3, 0.75, Corners(ymin=0.125, xmin=0.25, ymax=0.5, xmax=0.75))]


def test_a_detectors_answer_has_a_box_in_the_signatures_order():
    expected = '[{"label": "dog", "id": 3, "score": 0.75, "box": [0.125, 0.25, 0.5, 0.75]}]'
    assert answers_as_json("detection", DETECTOR_OUTPUTS) == expected


def test_a_classifiers_answer_has_no_box():
    assert answers_as_json("classification", CLASSIFIER_OUTPUTS) == '[{"label": "dog", "id": 3, "score": 0.75}]'


def test_boxes_are_scaled_along_each_axis_and_clipped():
    scaled = Prediction.from_signature(DETECTOR_OUTPUTS).with_boxes_scaled(y_factor=1.5, x_factor=2)
    assert scaled.boxes.tolist() == [[0.1875, 0.5, 0.75, 1]]


def test_scaling_leaves_a_classifiers_prediction_as_it_is():
    scaled = Prediction.from_signature(CLASSIFIER_OUTPUTS).with_boxes_scaled(y_factor=1.5, x_factor=2)
    assert scaled.best() == (3, 0.75)
    assert len(scaled.boxes) == 0
