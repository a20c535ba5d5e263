import json

import numpy as np
import pytest

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.tasks import TASKS

DETECTION = TASKS["detection"]
LABELS = {1: "cat", 5: "dog"}
LEFT = (0.1, 0.1, 0.4, 0.4)
RIGHT = (0.5, 0.5, 0.9, 0.9)


def image(*boxes, size=(100, 200)):
    return Example("image", Source(""), "", *size, "eval", Instances.of(boxes))


def found(*detections):
    """A prediction. Each detection is its corners, class id and score."""
    return Instances(
        boxes=np.array([corners for corners, _, _ in detections]).reshape(-1, 4),
        classes=np.array([class_id for _, class_id, _ in detections]),
        scores=np.array([score for _, _, score in detections]),
    )


def read_json_in(folder):
    return json.loads(next(folder.glob("*.json")).read_text())


def annotations_of(coco_image, annotations):
    """The COCO annotations that belong to one image, each with its corners."""
    for annotation in annotations:
        if annotation["image_id"] == coco_image["id"]:
            left, top, width, height = annotation["bbox"]
            in_pixels = np.array([top, left, top + height, left + width])
            yield annotation, in_pixels / np.tile([coco_image["height"], coco_image["width"]], 2)


def test_the_reference_values_are_reproduced(real_data):
    truth = read_json_in(real_data / "coco_eval_reference" / "gts")
    results = read_json_in(real_data / "coco_eval_reference" / "dets")
    if isinstance(results, dict):
        results = results["annotations"]
    examples = []
    predictions = []
    for coco_image in sorted(truth["images"], key=lambda entry: entry["id"]):
        boxes = [
            Box(*corners, annotation["category_id"], crowd=bool(annotation["iscrowd"]))
            for annotation, corners in annotations_of(coco_image, truth["annotations"])
        ]
        detections = [
            (corners, annotation["category_id"], annotation["score"])
            for annotation, corners in annotations_of(coco_image, results)
        ]
        examples.append(image(*boxes, size=(coco_image["height"], coco_image["width"])))
        predictions.append(found(*detections))
    labels = {category["id"]: category["name"] for category in truth["categories"]}
    scores = DETECTION.score(examples, predictions, labels)
    assert scores.overall == pytest.approx({"AP": 0.503647, "AP50": 0.696973, "AP75": 0.571667}, abs=1e-6)


def test_perfect_predictions_score_one_also_in_a_crowded_image():
    grid = [Box(row / 15, column / 15, (row + 0.9) / 15, (column + 0.9) / 15, 1) for row, column in np.ndindex(15, 15)]
    examples = [image(Box(*LEFT, 1), Box(*RIGHT, 5)), image(), image(*grid)]
    predictions = []
    for example in examples:
        detections = [(box[:4], box.label, 0.9) for box in example.instances.rows()]
        predictions.append(found(*detections))
    assert DETECTION.score(examples, predictions, LABELS).overall == pytest.approx({"AP": 1, "AP50": 1, "AP75": 1})


def test_each_size_of_object_is_scored_by_itself():
    small = (0, 0, 0.02, 0.02)
    large = (0.5, 0.5, 0.9, 0.9)
    example = image(Box(*small, 1), Box(*large, 1), size=(1000, 1000))
    by_size = DETECTION.match([example], [found((large, 1, 0.9))], LABELS).by_size()
    assert {size: figures["AP"] for size, figures in by_size.items()} == pytest.approx(
        {"small": 0, "medium": None, "large": 1}
    )


def test_no_detections_score_zero_and_a_class_without_boxes_has_no_score():
    scores = DETECTION.score([image(Box(*LEFT, 1))], [found()], LABELS)
    assert scores.overall["AP50"] == scores.per_class[1]["AP50"] == 0
    assert scores.per_class[5] == {"AP": None, "AP50": None, "AP75": None}


@pytest.mark.parametrize("extra", [[], [(RIGHT, 1, 0.99)]], ids=["missed", "found"])
def test_a_difficult_box_neither_costs_nor_earns(extra):
    examples = [image(Box(*LEFT, 1), Box(*RIGHT, 1, difficult=True))]
    predictions = [found(*extra, (LEFT, 1, 0.9))]
    scores = DETECTION.score(examples, predictions, LABELS)
    assert scores.overall["AP"] == pytest.approx(1)
    assert scores.counts[1] == 1
    assert DETECTION.match(examples, predictions, LABELS).review({1: 0.5}).mistakes == []


@pytest.mark.parametrize(("is_region", "precision"), [(True, 1), (False, 0.5)])
def test_an_ignored_region_takes_detections_of_any_class_and_a_crowd_only_its_own(is_region, precision):
    examples = [image(Box(*LEFT, 5), Box(*RIGHT, 1, difficult=is_region, crowd=True))]
    predictions = [found(((0.6, 0.6, 0.7, 0.7), 5, 0.99), (LEFT, 5, 0.9))]
    assert DETECTION.score(examples, predictions, LABELS).overall["AP"] == pytest.approx(precision)


def test_thresholds_separate_right_from_wrong_and_rare_classes_share_one():
    examples = [image(Box(*LEFT, 1))] * 12 + [image(Box(*LEFT, 5))]
    predictions = [found((LEFT, 1, 0.4), (RIGHT, 1, 0.2))] * 12 + [found((LEFT, 5, 0.9))]
    assert DETECTION.match(examples, predictions, LABELS).thresholds() == {1: 0.3, 5: 0.3}


def test_the_review_tells_mistakes_apart():
    examples = [image(Box(*LEFT, 1), Box(*RIGHT, 5)), image(Box(*LEFT, 1))]
    predictions = [found((LEFT, 1, 0.9), (RIGHT, 1, 0.8)), found((RIGHT, 5, 0.9), (LEFT, 1, 0.1))]
    review = DETECTION.match(examples, predictions, LABELS).review({1: 0.5, 5: 0.5})
    assert review.confusion([0, 1, review.nothing]).tolist() == [[1, 0, 1], [1, 0, 0], [0, 1, 0]]
    kinds = [[fault.kind for fault in review.faults(image)] for image in review.mistakes]
    assert kinds == [["missed", "extra"], ["wrong class"]]
    assert review.marks(1) == [(LEFT, "cat", "cat", "missed", None), (RIGHT, "dog", "dog 0.90", "wrong", None)]


def test_in_the_review_a_crowd_takes_any_number_of_answers_but_a_box_that_counts_comes_first():
    inside = (0.1, 0.1, 0.35, 0.4)
    examples = [image(Box(0, 0, 0.5, 0.5, 1, crowd=True), Box(*LEFT, 1), Box(*RIGHT, 5))]
    predictions = [found((inside, 1, 0.9), (LEFT, 1, 0.8), (LEFT, 1, 0.7))]
    review = DETECTION.match(examples, predictions, LABELS).review({1: 0.5})
    assert review.is_found.tolist() == [True, False]
    assert [(mark.kind, mark.corners) for mark in review.marks(0)] == [
        ("true", LEFT),
        ("right", inside),
        ("missed", RIGHT),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_no_other_threshold_gives_a_better_f1(seed):
    rng = np.random.default_rng(seed)
    examples = [image(Box(*LEFT, 1))] * 20
    predictions = [found((LEFT, 1, rng.beta(3, 2)), (RIGHT, 1, rng.beta(2, 3))) for _ in examples]
    hits, false_alarms = np.transpose([prediction.scores for prediction in predictions])

    def f1(threshold):
        return 2 * sum(hits >= threshold) / (sum(hits >= threshold) + sum(false_alarms >= threshold) + len(examples))

    assert f1(DETECTION.match(examples, predictions, LABELS).thresholds()[1]) == max(map(f1, hits))
