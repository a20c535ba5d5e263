"""mAP and F1 on seeded scores with many ties, against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from shardline.core.data.dataset import Example
from shardline.core.data.instances import NO_OBJECTS, Instances
from shardline.core.data.sources import Source
from shardline.evaluation.assessment import assess
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities

TASK = TASKS["multilabel"]
LABELS = {0: "cat", 1: "dog", 2: "owl", 3: "never labelled"}


def case(seed, images=80):
    rng = np.random.default_rng(seed)
    is_true = rng.random((images, 4)) < [0.5, 0.3, 0.15, 0]
    scores = (np.round(16 * (0.3 * is_true + 0.7 * rng.random(is_true.shape))) / 16).astype(np.float32)
    labelled = [Instances.of_classes(*np.flatnonzero(row).tolist()) if row.any() else NO_OBJECTS for row in is_true]
    examples = [Example(str(n), Source(""), "", 9, 9, "eval", own) for n, own in enumerate(labelled)]
    exact = scores[:, :3].astype(np.float64)  # scikit-learn computes in the type that it is given
    return is_true[:, :3], exact, examples, list(map(from_probabilities, scores))


@pytest.mark.parametrize("seed", range(4))
def test_map_and_f1_are_scikit_learns_and_the_test_split_keeps_evals_thresholds(seed):
    is_true, scores, examples, predictions = case(seed)
    assessment = assess(TASK, LABELS, {"eval": examples[:50], "test": examples[50:]}, predictions)
    is_answer = scores >= [assessment.thresholds[class_id] for class_id in range(3)]
    for split, rows in {"eval": slice(50), "test": slice(50, None)}.items():
        expected = {
            "mAP": average_precision_score(is_true[rows], scores[rows]),
            "F1": f1_score(is_true[rows], is_answer[rows], average="macro"),
        }
        assert assessment.metrics[split] == pytest.approx(expected, abs=1e-9)
        assert all(low < expected[name] <= high for name, (low, high) in assessment.intervals[split].items())
    assert assessment.per_class["eval"]["never labelled"] == {"AP": None, "F1": None}


def test_each_label_gets_the_threshold_with_its_best_f1():
    is_true, scores, examples, predictions = case(0)
    thresholds = TASK.match(examples, predictions, LABELS).thresholds()
    for class_id, (truth, own) in enumerate(zip(is_true.T, scores.T, strict=True)):
        assert f1_score(truth, own >= thresholds[class_id]) == max(f1_score(truth, own >= least) for least in own)
    assert thresholds[3] == 0.5


@pytest.mark.parametrize("metric", ["mAP", "F1"])
def test_an_images_contribution_is_the_slope_of_the_score_in_its_weight(metric):
    is_true, scores, examples, predictions = case(1)
    matches = TASK.match(examples, predictions, LABELS)
    own = matches.contributions[metric]
    surplus = (own.earned - own.class_scores[own.classes] * own.counts) * own.item_weights[own.classes]

    def weighted(weights):
        if metric == "mAP":
            return average_precision_score(is_true, scores, sample_weight=weights)
        return f1_score(
            is_true, scores >= list(matches.thresholds().values())[:3], average="macro", sample_weight=weights
        )

    slopes = [(weighted(1 + 1e-6 * row) - weighted(np.ones(80))) / 1e-6 for row in np.eye(80)[:10]]
    assert np.bincount(own.images, surplus, 80)[:10] == pytest.approx(slopes, abs=1e-6)


def test_an_image_has_any_number_of_answers_best_first_and_its_mistakes_are_missed_or_extra_labels():
    found = from_probabilities(np.array([0.6, 0.1, 0.9, 0]))
    thresholds = {0: 0.5, 1: 0.5, 2: 0.5}
    assert TASK.answers(found, thresholds).classes.tolist() == [2, 0]
    assert len(TASK.answers(found, dict.fromkeys(thresholds, 0.95))) == 0
    example = Example("a", Source(""), "", 9, 9, "eval", Instances.of_classes(0, 1))
    faults = TASK.match([example], [found], LABELS).review(thresholds).faults(0)
    assert [(fault.kind, fault.truth or fault.answer) for fault in faults] == [("missed", "dog"), ("extra", "owl")]
