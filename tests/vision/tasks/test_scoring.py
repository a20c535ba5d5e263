import json

import numpy as np
import pytest

from shardline.core.data.dataset import Box, Example
from shardline.core.data.sources import Source
from shardline.vision.tasks import TASKS

DETECTION, CLASSIFICATION = TASKS["detection"], TASKS["classification"]
LABELS = {1: "cat", 5: "dog"}
LEFT, RIGHT = (0.1, 0.1, 0.4, 0.4), (0.5, 0.5, 0.9, 0.9)


def image(*boxes, label=None, size=(100, 200)):
    return Example("image", Source(""), "", *size, "eval", boxes, label)


def found(*detections):
    """Each is corners, class id and score."""
    return {
        "detection_boxes": np.array([d[0] for d in detections]).reshape(-1, 4),
        "detection_classes": np.array([d[1] for d in detections]),
        "detection_scores": np.array([d[2] for d in detections]),
        "num_detections": np.array(len(detections)),
    }


def test_the_reference_values_are_reproduced(real_data):
    truth, guesses = (
        json.loads(next((real_data / "coco_eval_reference" / part).glob("*.json")).read_text())
        for part in ("gts", "dets")
    )
    guesses = guesses["annotations"] if isinstance(guesses, dict) else guesses
    examples, predictions = [], []
    for entry in sorted(truth["images"], key=lambda entry: entry["id"]):
        size = entry["height"], entry["width"]

        def own(annotations, entry=entry, size=size):
            for a in (a for a in annotations if a["image_id"] == entry["id"]):
                x, y, width, height = a["bbox"]
                yield a, tuple(np.array([y, x, y + height, x + width]) / (size * 2))

        boxes = [Box(*corners, a["category_id"], crowd=bool(a["iscrowd"])) for a, corners in own(truth["annotations"])]
        examples.append(image(*boxes, size=size))
        predictions.append(found(*((corners, a["category_id"], a["score"]) for a, corners in own(guesses))))
    scores = DETECTION.score(examples, predictions, {c["id"]: c["name"] for c in truth["categories"]})
    assert scores.overall == pytest.approx({"AP": 0.503647, "AP50": 0.696973, "AP75": 0.571667}, abs=1e-6)


def test_perfect_predictions_score_one_also_in_a_crowded_picture():
    many = [Box(r / 15, c / 15, (r + 0.9) / 15, (c + 0.9) / 15, 1) for r in range(15) for c in range(15)]
    examples = [image(Box(*LEFT, 1), Box(*RIGHT, 5)), image(), image(*many)]
    predictions = [found(*((box[:4], box.label, 0.9) for box in example.boxes)) for example in examples]
    assert DETECTION.score(examples, predictions, LABELS).overall == pytest.approx({"AP": 1, "AP50": 1, "AP75": 1})


def test_no_detections_score_zero_and_a_class_without_boxes_has_no_score():
    scores = DETECTION.score([image(Box(*LEFT, 1))], [found()], LABELS)
    assert scores.overall["AP50"] == scores.per_class[1]["AP50"] == 0
    assert scores.per_class[5] == {"AP": None, "AP50": None, "AP75": None}


@pytest.mark.parametrize("extra", [[], [(RIGHT, 1, 0.99)]], ids=["missed", "found"])
def test_a_difficult_box_neither_costs_nor_earns(extra):
    examples, predictions = [image(Box(*LEFT, 1), Box(*RIGHT, 1, difficult=True))], [found(*extra, (LEFT, 1, 0.9))]
    scores = DETECTION.score(examples, predictions, LABELS)
    assert (scores.overall["AP"], scores.counts[1]) == (pytest.approx(1), 1)
    assert DETECTION.review(examples, predictions, LABELS, {1: 0.5}).mistakes == []


def test_thresholds_part_right_from_wrong_and_rare_classes_share_one():
    examples = [image(Box(*LEFT, 1))] * 12 + [image(Box(*LEFT, 5))]
    predictions = [found((LEFT, 1, 0.4), (RIGHT, 1, 0.2))] * 12 + [found((LEFT, 5, 0.9))]
    assert DETECTION.thresholds(examples, predictions, LABELS) == {1: 0.3, 5: 0.3}


def test_the_review_tells_mistakes_apart():
    examples = [image(Box(*LEFT, 1), Box(*RIGHT, 5)), image(Box(*LEFT, 1))]
    predictions = [found((LEFT, 1, 0.9), (RIGHT, 1, 0.8)), found((RIGHT, 5, 0.9), (LEFT, 1, 0.1))]
    review = DETECTION.review(examples, predictions, LABELS, {1: 0.5, 5: 0.5})
    assert review.confusion.tolist() == [[1, 0, 1], [1, 0, 0], [0, 1, 0]]
    assert [mistake.caption for mistake in review.mistakes] == ["1 missed, 1 extra", "1 wrong class"]


def test_classification_figures_and_most_confident_mistakes():
    rows = [(0, [0.9, 0.1, 0]), (0, [0.4, 0.6, 0]), (0, [0.2, 0.8, 0]), (1, [0.3, 0.7, 0])]
    examples, predictions = [image(label=r[0]) for r in rows], [{"probabilities": np.array(r[1])} for r in rows]
    labels = {0: "a", 1: "b", 2: "c"}
    scores = CLASSIFICATION.score(examples, predictions, labels)
    assert scores.overall == {"accuracy": 0.5}
    assert scores.per_class[0] == pytest.approx({"precision": 1, "recall": 1 / 3})
    assert scores.per_class[2] == {"precision": None, "recall": None}
    assert [m.severity for m in CLASSIFICATION.review(examples, predictions, labels, {}).mistakes] == [0.8, 0.6]


def test_the_default_gate_refuses_always_naming_the_commonest_class():
    assert 0.9 < CLASSIFICATION.least_score([image(label=0)] * 9 + [image(label=1)]) < 1
