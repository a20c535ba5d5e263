"""The ranking, on simulated features and detections whose faults are known."""

import numpy as np
import pytest

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.dataset.records.tiles import Tile
from shardline.models.tiling import Window
from shardline.tools.data.audit.auditing import judge
from shardline.tools.data.audit.evidence import Evidence, Place
from shardline.tools.data.audit.folds import deal_folds
from shardline.tools.data.audit.opinion import cross_validate
from shardline.tools.data.audit.pooling import box_vectors

LABELS = {1: "cat", 4: "dog", 7: "fox"}
OBJECT = (0.2, 0.2, 0.6, 0.6)


def example(number, label=None, boxes=(), **fields):
    instances = Instances.of_classes(label) if label else Instances.of(boxes)
    return Example(f"{number}.jpg", Source(f"/{number}.jpg"), f"{number:032x}", 100, 200, "train", instances, **fields)


def audit_of_classes(truths, given, changes=None, scenes=None):
    """Each true class is a cloud of points. `changes` are added to some images' vectors."""
    rng = np.random.default_rng(0)
    centres = {class_id: rng.normal(size=40) for class_id in LABELS}
    scenes = scenes or [0] * len(given)
    examples = [example(number, label=label, scene=scenes[number]) for number, label in enumerate(given)]
    evidence = Evidence()
    for number, truth in enumerate(truths):
        vector = centres[truth] + rng.normal(size=40) + (changes or {}).get(number, 0)
        evidence.vectors[Place(examples[number].name)] = vector.astype(np.float32)
    return judge(Dataset("classification", "folders", LABELS, examples, ""), evidence, "model")


def audit_of_boxes(labelled, extra=None, seen=OBJECT, blind=()):
    """100 images in which a detector finds `seen`, and something faint. `labelled` replaces some images' boxes.

    In the images `blind`, it finds only the `extra` rows.
    """
    rng = np.random.default_rng(0)
    examples = [example(number, boxes=labelled.get(number, (Box(*OBJECT, 1),))) for number in range(100)]
    evidence = Evidence()
    for number, image in enumerate(examples):
        rows = [(rng.uniform(0.5, 0.8), seen + rng.normal(0, 0.01, 4)), (rng.uniform(0.05, 0.2), (0.8, 0.8, 0.9, 0.9))]
        rows = ([(0.01, OBJECT)] if number in blind else rows) + (extra or {}).get(number, [])
        scores, boxes = zip(*sorted(rows, key=lambda row: -row[0]), strict=True)
        evidence.detections[image.name] = Instances(np.ones(len(rows), int), np.array(boxes), np.array(scores))
    return judge(Dataset("detection", "voc", LABELS, examples, ""), evidence, "model")


def facts(suspects):
    return {(suspect.file, suspect.kind, suspect.label, suspect.suggested) for suspect in suspects}


def test_folds_keep_scenes_whole_and_spread_every_class():
    examples = [example(number, label=1, scene=1 + number // 5) for number in range(60)]
    examples += [example(number, label=4) for number in range(60, 63)]
    folds = deal_folds(examples, 3)
    assert all(len(set(folds[start : start + 5])) == 1 for start in range(0, 60, 5))
    assert np.bincount(folds[:60]).tolist() == [20, 20, 20]
    assert sorted(folds[60:]) == [0, 1, 2]


def test_wrong_classes_come_first_with_the_right_class_even_if_that_is_rare():
    truths = [1] * 150 + [4] * 60 + [7] * 10
    given = list(truths)
    given[3] = 7
    given[160] = 1
    given[215] = 4
    audit = audit_of_classes(truths, given)
    assert facts(audit.suspects[:3]) == {
        ("3.jpg", "wrong_class", "fox", "cat"),
        ("160.jpg", "wrong_class", "cat", "dog"),
        ("215.jpg", "wrong_class", "dog", "fox"),
    }
    assert audit.likely == 3


@pytest.mark.parametrize("telling", [slice(None, 20), slice(-200, None)], ids=["content", "layout"])
def test_the_layout_is_read_only_where_it_tells_the_classes_apart(telling):
    rng = np.random.default_rng(0)
    truths = np.arange(90) % 3
    vectors = rng.normal(size=(90, 820)).astype(np.float32)
    vectors[:, telling] += 0.8 * rng.normal(size=(3, 820))[truths][:, telling]
    given = np.concatenate([(truths[:6] + 1) % 3, truths[6:]])
    opinion = cross_validate(vectors, given, np.arange(90) % 4, content_width=20)
    assert set(np.argsort(-opinion.wrong)[:6]) == set(range(6))


def test_sound_labels_give_no_suspects_and_a_strange_image_is_an_outlier():
    truths = [1, 4, 7] * 40
    assert audit_of_classes(truths, truths).suspects == []
    audit = audit_of_classes(truths, truths, {6: np.random.default_rng(1).normal(0, 4, 40)})
    assert facts(audit.suspects) == {("6.jpg", "outlier", "cat", None)}


def test_a_class_that_is_in_one_scene_only_is_named_and_not_accused():
    truths = [1, 4] * 30 + [7] * 10
    audit = audit_of_classes(truths, truths, scenes=[0] * 60 + [1] * 10)
    assert audit.suspects == []
    [warning] = audit.warnings
    assert "1 class" in warning
    assert "fox" in warning


def test_two_images_are_too_few_to_judge():
    audit = audit_of_classes([1, 4], [1, 4])
    assert audit.suspects == []
    assert "2 classes" in audit.warnings[0]


def test_an_image_whose_only_box_is_gone_and_a_loose_box_are_the_only_likely_suspects():
    loose = Box(0.1, 0.1, 0.75, 0.75, 1)
    audit = audit_of_boxes({5: (), 9: (loose,)})
    assert audit.likely == 2
    assert facts(audit.suspects[:2]) == {("5.jpg", "missing_box", None, "cat"), ("9.jpg", "loose_box", "cat", "cat")}
    for suspect in audit.suspects[:2]:
        assert suspect.as_json()["suggested_box"] == pytest.approx(OBJECT, abs=0.04)
    assert not audit.warnings


def test_rare_empty_images_are_ranked_even_where_the_detector_finds_nothing():
    audit = audit_of_boxes({5: (), 6: (), 7: ()}, extra={7: [(0.2, OBJECT)]}, blind={5, 6, 7})
    assert [(one.file, one.suggested) for one in audit.suspects] == [("7.jpg", "cat"), ("5.jpg", None), ("6.jpg", None)]
    assert audit.likely == 0
    assert audit.suspects[1].description == "has no box, unlike most images"
    assert "suggested_box" not in audit.suspects[1].as_json()


def test_the_only_empty_image_is_no_likely_mistake_for_that_alone():
    [suspect] = audit_of_boxes({5: ()}, blind={5}).suspects
    assert suspect.score == pytest.approx(0.2)


def test_empty_images_are_not_accused_in_a_set_that_has_many():
    assert audit_of_boxes(dict.fromkeys(range(30), ()), blind=range(30)).suspects == []


def test_a_part_of_a_labelled_object_or_of_a_crowd_is_no_missing_box():
    crowd = Box(0, 0, 0.7, 0.7, 4, crowd=True)
    audit = audit_of_boxes({5: (crowd,)}, extra={9: [(0.49, (0.25, 0.25, 0.4, 0.4))]})
    assert audit.suspects == []


def test_a_detector_that_finds_nothing_says_so_and_accuses_nobody():
    audit = audit_of_boxes({}, seen=(0.7, 0, 0.9, 0.1))
    assert audit.suspects == []
    assert "found only 0%" in audit.warnings[0]


def test_a_box_is_pooled_from_the_cells_under_it_in_a_tile_that_fills_half_of_the_canvas():
    image = example(0, boxes=(Box(0, 0.75, 0.5, 1, 1), Box(0, 0, 1, 0.25, 1)))
    right_half = Tile(image, Window(0, 100, 100, 100), image)
    cells = np.arange(8, dtype=np.float32).reshape(2, 4, 1)
    vectors = box_vectors(right_half, {"4": cells}, np.array([32.0, 32.0]), (32, 64))
    assert list(vectors) == [0]
    _, vector = vectors[0]
    assert vector[0] == pytest.approx(1)


def test_a_box_has_the_same_vector_in_whatever_order_the_levels_come():
    image = example(0, boxes=(Box(*OBJECT, 1),))
    whole = Tile(image, Window(0, 0, 100, 200), image)
    levels = {"3": np.full((4, 8, 1), 3), "4": np.full((2, 4, 1), 4)}
    for features in (levels, dict(reversed(levels.items()))):
        [(_, vector)] = box_vectors(whole, features, np.array([32.0, 64.0]), (32, 64)).values()
        assert vector[:2] == pytest.approx([3, 4])
