"""Two models side by side, on made-up predictions."""

import io

import pytest
from assessed import LABELS, classified, compared, detected

from shardline.core.console import plain_console
from shardline.core.settings.schema import GateSettings
from shardline.tasks import TASKS
from shardline.tools.model.comparing import Predictions, compare, print_paired

BOX = (0.1, 0.1, 0.6, 0.6)


def answers(*class_ids):
    return [classified(1, class_id)[1] for class_id in class_ids]


def shown(scores):
    text = io.StringIO()
    print_paired(plain_console(file=text), {"eval": scores}, "old", "new")
    return [" ".join(line.split()) for line in text.getvalue().strip().splitlines()]


def test_the_figures_are_the_gates():
    examples = [detected([(BOX, 1 + number % 2)], [])[0] for number in range(40)]
    good = [detected([], [(BOX, 1 + number % 2, 0.9)])[1] for number in range(40)]
    poor = [detected([], [(BOX, 1, 0.9)] * (number % 4 == 0))[1] for number in range(40)]
    task = TASKS["detection"]
    scores = compare(task, examples, LABELS, Predictions(LABELS, good), Predictions(LABELS, poor))
    rows = compared(task, examples, poor, good, LABELS, GateSettings())
    assert list(scores.per_class) == ["cat", "dog"]
    for row, ours in zip(rows, [scores.metrics, *scores.per_class.values()], strict=True):
        expected = {name: (one.published, one.candidate, one.interval) for name, one in row.by_metric("AP50").items()}
        assert {name: (one.baseline, one.candidate, one.interval) for name, one in ours.items()} == expected
    assert shown(scores)[2].startswith("AP50 1.000 0.252 -0.748 ")
    assert shown(scores)[2].endswith(" worse")


def test_classes_are_matched_by_name_and_one_that_only_one_model_knows_is_no_gain():
    examples = [classified(truth, 1)[0] for truth in (1, 1, 2, 2, 3, 3)]
    baseline = Predictions({1: "Dog", 2: "cat", 3: "fox"}, answers(2, 2, 1, 3, 3, 3))
    candidate = Predictions(LABELS, answers(1, 3, 2, 2, 3, 3))
    scores = compare(TASKS["classification"], examples, LABELS, baseline, candidate)
    assert (scores.metrics["accuracy"].baseline, scores.metrics["accuracy"].candidate) == pytest.approx((0.75, 0.75))
    recalls = {name: (one["recall"].baseline, one["recall"].candidate) for name, one in scores.per_class.items()}
    assert recalls == {"cat": (1, 0.5), "dog": (0.5, 1)}
    lines = shown(scores)
    assert lines[2].endswith(" same")
    assert lines[3].endswith(" may be chance")
    assert lines[-1] == "Left out, since not both models know them: owl"


def test_models_without_a_common_class_get_no_figures():
    models = Predictions({1: "fox"}, answers(1)), Predictions(LABELS, answers(1))
    scores = compare(TASKS["classification"], [classified(1, 1)[0]], LABELS, *models)
    assert (scores.metrics, scores.classes_left_out) == ({}, ["cat"])
    assert "They show no class that both models know." in shown(scores)
