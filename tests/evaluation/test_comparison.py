import numpy as np
import pytest
from assessed import compared

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.settings.schema import GateSettings
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities

LABELS = {1: "cat", 2: "dog", 3: "owl"}


def image(boxes=(), label=None, scene=0):
    instances = Instances.of(boxes) if label is None else Instances.of_classes(label)
    return Example("image", Source(""), "", 100, 100, "eval", instances, scene=scene)


def compare(counts, candidate_misses, published_misses, labels=LABELS, frames=1, **gate):
    """The differences between two classifiers, by label. The first three arguments count images by class id.

    Each run of `frames` images is one scene.
    """
    examples = []
    for class_id, count in counts.items():
        examples += [image(label=class_id, scene=1 + (len(examples) + number) // frames) for number in range(count)]

    def predictions(misses):
        predicted_ids = []
        for class_id, count in counts.items():
            missed = misses.get(class_id, 0)
            predicted_ids += [0] * missed + [class_id] * (count - missed)
        return [from_probabilities(np.eye(4)[class_id]) for class_id in predicted_ids]

    candidate = predictions(candidate_misses)
    published = predictions(published_misses)
    rows = compared(TASKS["classification"], examples, candidate, published, labels, GateSettings(**gate))
    return {row.label: row for row in rows}


def test_a_class_that_collapses_is_caught_behind_a_better_total_even_if_it_is_rare():
    rows = compare({1: 100, 2: 20, 3: 12}, {2: 12, 3: 12}, {1: 60})
    assert {label: row.passed for label, row in rows.items()} == {None: True, "cat": True, "dog": False, "owl": False}
    assert (rows["dog"].candidate, rows["dog"].published) == (0.4, 1)
    assert rows["owl"].interval[1] < 0


def test_a_class_of_a_few_images_proves_no_loss():
    owl = compare({1: 300, 3: 4}, {3: 4}, {})["owl"]
    assert (owl.interval, owl.outcome, owl.passed) == ((-1, 0), "chance", True)


@pytest.mark.parametrize(("misses", "outcome"), [(20, "within_tolerance"), (21, "loss")])
def test_a_drop_of_just_the_tolerance_passes(misses, outcome):
    assert compare({1: 1000}, {1: misses}, {}, tolerance=0.02)[None].outcome == outcome


@pytest.mark.parametrize(
    ("misses", "overall", "of_the_class"), [(3, "chance", "chance"), (5, "loss", "chance"), (9, "loss", "loss")]
)
def test_a_drop_past_the_tolerance_passes_while_its_interval_holds_zero(misses, overall, of_the_class):
    rows = compare({1: 60, 2: 40}, {1: misses}, {}, class_tolerance=0.02)
    for row, outcome in [(rows[None], overall), (rows["cat"], of_the_class)]:
        assert row.outcome == outcome
        assert row.passed == (row.interval[1] >= 0)


def test_the_frames_of_one_scene_are_one_piece_of_evidence():
    assert compare({1: 1000}, {1: 40}, {})[None].outcome == "loss"
    assert compare({1: 1000}, {1: 40}, {}, frames=20)[None].outcome == "chance"


@pytest.mark.parametrize(("images", "misses", "frames"), [(5, 2, 1), (10, 2, 1), (20, 3, 1), (30, 3, 1), (90, 20, 90)])
def test_a_small_split_does_not_let_a_plainly_worse_model_through(images, misses, frames):
    overall = compare({1: images}, {1: misses}, {}, frames=frames)[None]
    assert (overall.outcome, overall.passed) == ("large_loss", False)
    assert compare({1: images}, {1: misses}, {}, frames=frames, tolerance=1)[None].passed


def test_a_class_with_one_scene_cannot_vanish_unnoticed():
    rows = compare({1: 960, 2: 40}, {2: 40}, {}, frames=40)
    assert (rows[None].outcome, rows["dog"].outcome) == ("chance", "large_loss")
    assert rows["dog"].interval == (-1, 0)
    assert compare({1: 960, 2: 40}, {2: 40}, {}, frames=40, min_count=41)["dog"].passed


def compare_detectors(candidate, published):
    """Each of 50 images holds a cat. A model is a function from an image's number to its boxes' left edges."""
    examples = [image([Box(0.0, 0.0, 0.4, 0.4, 1)])] * 50

    def predictions(model):
        found = []
        for number in range(50):
            boxes = np.array([[0, left, 0.4, left + 0.4] for left in model(number)]).reshape(-1, 4)
            scores = np.where(boxes[:, 1] > 0.4, 0.99, 0.9 - number / 100)
            found.append(Instances(np.ones(len(boxes), int), boxes, scores))
        return found

    task = TASKS["detection"]
    return compared(task, examples, predictions(candidate), predictions(published), {1: "cat"}, GateSettings())


def test_detectors_are_gated_by_ap50_and_by_ap():
    for row in compare_detectors(lambda _: [0.09], lambda _: [0]):  # an IoU of 0.63 passes three thresholds of ten
        assert (row.candidate, row.published, row.outcome) == (1, 1, "within_tolerance")
        ap = row.other_metrics["AP"]
        assert (ap.candidate, ap.published, ap.outcome, row.passed) == (pytest.approx(0.3), 1, "loss", False)
    overall, _ = compare_detectors(lambda number: [0] if number >= 10 else [], lambda _: [0])
    assert overall.outcome == "loss"


def test_false_alarms_on_one_image_lower_every_precision_but_are_one_piece_of_evidence():
    overall, cat = compare_detectors(lambda number: [0] if number else [0, 0.5, 0.55, 0.6], lambda _: [0])
    assert overall.candidate == pytest.approx(50 / 53)
    assert (overall.outcome, cat.outcome) == ("chance", "chance")


def test_the_interval_is_paired_and_as_wide_as_theory_says():
    assert compare({1: 400}, {1: 100}, {1: 100})[None].interval == (0, 0)
    margin = 1.96 * (0.1 * 0.9 / 400) ** 0.5
    interval = compare({1: 400}, {1: 60}, {1: 100})[None].interval
    assert interval == pytest.approx((0.1 - margin, 0.1 + margin), abs=0.005)


def test_a_class_that_only_the_candidate_knows_hides_no_loss():
    rows = compare({1: 50, 2: 50}, {1: 5}, {2: 50}, labels={1: "cat"})
    assert rows[None].count == 50
    assert rows[None].candidate == 0.9
    assert rows[None].passed is False


def test_with_nothing_to_compare_on_only_a_tolerance_of_1_passes():
    assert compare({}, {}, {}, tolerance=0.5)[None].passed is False
    assert compare({}, {}, {}, tolerance=1)[None].passed is True
