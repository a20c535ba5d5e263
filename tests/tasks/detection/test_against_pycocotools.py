"""Seeded cases on a coarse grid, so that equal scores, equal IoUs and IoUs right at a threshold are common."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.tasks import TASKS
from shardline.tasks.detection import tables

LABELS = {7: "owl", 2: "cat", 900: "dog", 4: "never labelled"}
HEIGHT = 300
WIDTH = 700
TO_CORNERS = np.array([HEIGHT, WIDTH, HEIGHT, WIDTH])


def random_image(rng, boxes, spread):
    """An example and its prediction. Sides of 32 and 96 lie on the borders between the sizes."""
    top_left = 8 * rng.integers(spread, size=(boxes, 2))
    pixels = np.hstack([top_left, top_left + rng.choice([16, 24, 32, 40, 80, 96, 112], size=(boxes, 2))])
    class_ids = rng.choice([7, 2, 900], size=boxes)
    truths = [
        Box(*corners, class_id, difficult=rng.random() < 0.15, crowd=rng.random() < 0.1)
        for corners, class_id in zip((pixels / TO_CORNERS).tolist(), class_ids.tolist(), strict=True)
    ]
    sources = rng.permutation(np.repeat(np.arange(boxes), rng.integers(4, size=boxes)))
    detected = pixels[sources] + rng.choice([-8, -4, 0, 0, 0, 0, 4, 8], size=(len(sources), 4))
    other_ids = rng.choice([*LABELS, 5], size=len(sources))
    detected_ids = np.where(rng.random(len(sources)) < 0.8, class_ids[sources], other_ids)
    prediction = Instances(detected_ids, detected / TO_CORNERS, rng.integers(1, 16, size=len(sources)) / 16)
    return Example("image", Source(""), "", HEIGHT, WIDTH, "eval", Instances.of(truths)), prediction


def as_coco(image_count, annotations):
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(image_count)],
        "categories": [{"id": class_id} for class_id in LABELS],
        "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, start=1)],
    }
    coco.createIndex()
    return coco


def annotation(image, class_id, corners):
    top, left, bottom, right = np.round(np.multiply(corners, TO_CORNERS)).tolist()
    bbox = [left, top, right - left, bottom - top]
    return {"image_id": image, "category_id": class_id, "bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": 0}


def pycocotools_precision(examples, predictions):
    """By IoU threshold, recall, class in the order of the ids, and size."""
    truths = []
    detections = []
    for image, (example, prediction) in enumerate(zip(examples, predictions, strict=True)):
        for box in example.instances.rows():
            is_region = box.difficult and box.crowd  # which COCO can only say as a crowd of each class
            for class_id in LABELS if is_region else [box.label]:
                truths.append(annotation(image, class_id, box[:4]) | {"iscrowd": int(box.crowd)})
            if box.difficult:
                truths[-1]["area"] = -1  # outside every size, so it is ignored
        columns = (prediction.classes.tolist(), prediction.scores.tolist(), prediction.boxes.tolist())
        for class_id, score, corners in zip(*columns, strict=True):
            detections.append(annotation(image, class_id, corners) | {"score": score})
    evaluation = COCOeval(as_coco(len(examples), truths), as_coco(len(examples), detections), "bbox")
    evaluation.params.maxDets = [10**6]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][..., 0]


def figures(precision):
    parts = {"AP": precision, "AP50": precision[0], "AP75": precision[5]}
    means = {name: part[part >= 0].mean() if (part >= 0).any() else None for name, part in parts.items()}
    return pytest.approx(means, abs=1e-12)


def assert_equals_pycocotools(cases):
    examples, predictions = zip(*cases, strict=True)
    precision = pycocotools_precision(examples, predictions)
    matches = TASKS["detection"].match(examples, predictions, LABELS)
    assert matches.scores.overall == figures(precision[..., 0])
    for column, class_id in enumerate(sorted(LABELS)):
        assert matches.scores.per_class[class_id] == figures(precision[:, :, column, 0])
        if matches.scores.counts[class_id]:
            assert matches.scores.curves[class_id] == pytest.approx(precision[0, :, column, 0], abs=1e-12)
    sizes = enumerate(["small", "medium", "large"], start=1)
    assert matches.by_size() == {size: figures(precision[..., column]) for column, size in sizes}


@pytest.mark.parametrize("seed", range(20))
def test_every_figure_is_that_of_pycocotools(seed, monkeypatch):
    monkeypatch.setattr(tables, "BOXES_IN_A_BATCH", 40)
    monkeypatch.setattr(tables, "IOUS_AT_A_TIME", 50)
    rng = np.random.default_rng(seed)
    cases = [random_image(rng, rng.integers(16), spread=3) for _ in range(1 + seed % 10)]
    example, prediction = cases[-1]
    if seed % 2:
        cases[-1] = (example._replace(instances=Instances()), prediction)
    assert_equals_pycocotools(cases)


def test_an_image_with_500_boxes_loses_none_of_its_detections():
    rng = np.random.default_rng(0)
    example, prediction = random_image(rng, boxes=500, spread=20)
    assert np.count_nonzero(prediction.classes == 7) > 100  # where pycocotools stops by default
    assert_equals_pycocotools([random_image(rng, 5, spread=3), (example, prediction)])
