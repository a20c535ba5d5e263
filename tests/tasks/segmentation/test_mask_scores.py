"""Mask AP on seeded blobs, against pycocotools on the same predictions."""

import numpy as np
import pytest
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.masks import BoxMask, Outline, RunLengths, mask_column, rectangle
from shardline.core.data.sources import Source
from shardline.tasks import TASKS

TASK = TASKS["segmentation"]
LABELS = {1: "cat", 4: "dog"}
SIZE = (240, 320)


def example(*boxes):
    return Example("image", Source(""), "", *SIZE, "eval", Instances.of(boxes))


def predicted(classes, boxes, scores, squares):
    masks = [BoxMask(tuple(box), np.uint8(square).tobytes()) for box, square in zip(boxes, squares, strict=True)]
    return Instances(np.array(classes), np.reshape(boxes, (-1, 4)), np.array(scores), masks=mask_column(masks))


def random_image(rng):
    truths, rows = [], []
    for _ in range(rng.integers(6)):
        start, sides = rng.uniform(0, 0.4, 2), rng.uniform(0.08, 0.6) * rng.uniform(0.8, 1, 2)
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        points = start + sides * (0.5 + 0.5 * np.column_stack([np.sin(angles), np.cos(angles)]))
        mask = Outline((tuple(points[:, ::-1].ravel()),))
        is_crowd = rng.random() < 0.15
        if is_crowd:
            mask = RunLengths.of(coco.decode(mask.run_lengths(SIZE)))
        truths.append(Box(*start, *(start + sides), int(rng.choice(list(LABELS))), crowd=is_crowd, mask=mask))
        for _ in range(rng.integers(3)):
            box = np.array(truths[-1][:4]) + rng.normal(0, 0.05, 4) * np.tile(sides, 2)
            radius = np.hypot(*(np.indices((8, 8)) - 3.5))
            rows.append((truths[-1].label, box.clip(0, 1), rng.random(), 255 * (radius < rng.uniform(3, 5))))
    return example(*truths), predicted(*(list(zip(*rows, strict=True)) or [[]] * 4))


def pycocotools_stats(examples, predictions):
    truth = COCO()
    truths = [
        {"image_id": image, "category_id": box.label, "iscrowd": box.crowd, "segmentation": box.mask.run_lengths(SIZE)}
        for image, own in enumerate(examples)
        for box in own.boxes
    ]
    truth.dataset = {
        "info": {},
        "images": [{"id": image, "height": SIZE[0], "width": SIZE[1]} for image in range(len(examples))],
        "categories": [{"id": class_id} for class_id in LABELS],
        "annotations": [own | {"id": n, "area": coco.area(own["segmentation"])} for n, own in enumerate(truths, 1)],
    }
    truth.createIndex()
    results = [
        {"image_id": image, "category_id": box.label, "score": score, "segmentation": box.mask.run_lengths(SIZE)}
        for image, found in enumerate(predictions)
        for box, score in zip(found.rows(), found.scores, strict=True)
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "segm")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


@pytest.mark.parametrize("seed", range(3))
def test_mask_ap_is_that_of_pycocotools_and_box_ap_a_detectors(seed):
    rng = np.random.default_rng(seed)
    examples, predictions = zip(*(random_image(rng) for _ in range(30)), strict=True)
    matches = TASK.match(examples, predictions, LABELS)
    ours = [matches.scores.overall[name] for name in ("mask_AP", "mask_AP50", "mask_AP75")]
    ours += [matches.by_size()[size]["mask_AP"] for size in ("small", "medium", "large")]
    assert ours == pytest.approx(pycocotools_stats(examples, predictions)[:6], abs=1e-12)
    assert 0.1 < ours[0] < 0.9
    assert matches.scores.overall.items() >= TASKS["detection"].score(examples, predictions, LABELS).overall.items()
    assert matches.contributions["mask_AP"].overall == pytest.approx(ours[0])


def test_a_right_box_with_a_wrong_mask_is_a_mistake():
    box = (0.25, 0.25, 0.75, 0.75)
    examples = [example(Box(*box, 1, mask=rectangle((0.25, 0.25, 0.75, 0.5))))]
    matches = TASK.match(examples, [predicted([1], [box], [0.9], [[[0, 255], [0, 255]]])], LABELS)
    assert (matches.scores.overall["AP"], matches.scores.overall["mask_AP"]) == pytest.approx((1, 0))
    review = matches.review({1: 0.5})
    assert [(mark.kind, bool(mark.mask)) for mark in review.marks(0)] == [("missed", True), ("wrong", True)]


def test_an_object_with_only_a_box_counts_for_boxes_and_not_for_masks():
    left, right = (0, 0, 1, 0.4), (0, 0.6, 1, 1)
    examples = [example(Box(*left, 1, mask=rectangle(left)), Box(*right, 1)), example(Box(*left, 1))]
    predictions = [predicted([1, 1], [right, left], [0.9, 0.8], [np.eye(3) * 255, [[255]]]), predicted([], [], [], [])]
    overall = TASK.score(examples, predictions, LABELS).overall
    assert (overall["mask_AP"], overall["AP"]) == pytest.approx((1, 2 / 3), abs=0.01)
