"""The report of a segmenter, and of a model that gives an image several labels."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from assessed import LABELS, classified, detected, report_of
from browser import chromium, open_page
from PIL import Image
from wary_finder import CORNER

from shardline.core.data.instances import Instances
from shardline.core.data.masks import BoxMask, RunLengths, mask_column
from shardline.core.data.sources import Source
from shardline.evaluation.assessment import assess
from shardline.evaluation.report import gallery
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities

BOX = (0.25, 0.25, 0.75, 0.75)
# Whether each shape covers the middle of its box, and its top right corner.
COVERED = (
    """(paths) => paths.map((path) => [[45, 55], [90, 10]].map(([x, y]) => path.isPointInFill(new DOMPoint(x, y))))"""
)


def report(task, example, prediction, folder):
    Image.new("RGB", (96, 72)).save(folder / "image.jpg")
    examples = [example._replace(name=name, source=Source(str(folder / "image.jpg"))) for name in "ab"]
    assessment = assess(TASKS[task], LABELS, {"eval": examples}, 2 * [prediction], dict.fromkeys(LABELS, 0.5))
    return report_of(assessment, folder / "r.html")


def ring_taken_for_a_corner(folder):
    """The boxes agree, and the masks do not."""
    example, prediction = detected([(BOX, 1)], [(BOX, 1, 0.9)])
    ring = np.zeros((72, 96), bool)
    ring[18:54, 24:72] = True
    ring[24:48, 32:64] = False
    example = example._replace(instances=replace(example.instances, masks=mask_column([RunLengths.of(ring)])))
    return report(
        "segmentation", example, replace(prediction, masks=mask_column([BoxMask(BOX, CORNER.tobytes())])), folder
    )


def entries_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page)[1])


def test_a_segmenter_is_judged_by_its_masks_of_which_the_page_holds_only_so_many(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_MASKS", 2)
    page = ring_taken_for_a_corner(tmp_path).read_text()
    assert re.search(r"0 of 2 objects</b>\s+and draws 2 wrong masks", page)
    assert "true mask, missed" in page
    assert [[len(mark) for mark in entry["marks"]] for entry in entries_of(page)] == [[8, 8], [7, 7]]


@pytest.mark.heavy
def test_the_gallery_draws_masks_with_their_holes(tmp_path):
    with chromium() as browser, open_page(browser, ring_taken_for_a_corner(tmp_path)) as page:
        page.click("#gallery button")
        assert page.locator("#zoom b.missed path").evaluate_all(COVERED) == [[False, True]]
        assert page.locator("#zoom b.wrong path").evaluate_all(COVERED) == [[True, False]]
        assert page.locator("#zoom b.wrong svg").bounding_box() == page.locator("#zoom-view b.wrong").bounding_box()


def test_several_labels_are_missed_or_extra_and_never_confused(tmp_path):
    example = classified(1, 1)[0]._replace(instances=Instances.of_classes(1, 2))
    page = report("multilabel", example, from_probabilities(np.array([0, 0.9, 0.2, 0.8])), tmp_path).read_text()
    assert re.search(r"2 of 4 labels</b>\s+and adds 2 wrong labels", page)
    assert entries_of(page)[0]["caption"] == "missed dog, extra owl at 0.80"
    assert "<th>threshold</th>" in page
    assert not re.search("Confusion|IoU", page)
