import html
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from assessed import assessed, classified, compared, detected, report_of, trained_model
from PIL import Image

from shardline.core.data.dataset import Finding
from shardline.core.data.instances import Instances
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.report import sections
from shardline.evaluation.report.page import Gating, RunFacts, copy_with_verdict
from shardline.store.manifests import Advice, Comparison, Verdict

BOX = (0.1, 0.1, 0.6, 0.6)
BLESSED = Verdict(blessed=True, refusals=[], comparisons=[])


def text_of(file):
    body = re.sub(r"<(style|script).*?</\1>", "", file.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


@pytest.fixture
def perfect():
    return assessed([detected([(BOX, 1)], [(BOX, 1, 0.9)])] * 12)


def run_facts(assessment, **gate):
    gating = Gating(assessment.task, 1.0, GateSettings(min_score=0.3, **gate), BLESSED)
    return RunFacts(gating, trained_model([0.5, 1.0]), {"Trainer": 3})


def test_the_page_leads_with_what_to_act_on_and_ends_with_the_gate_and_the_times(perfect, tmp_path):
    warning = Finding(kind="similar_scenes", file="", action="warning", message="All frames look alike.")
    advice = Advice(kind="few_eval_images", message="Raise `data.eval_share`")
    text = text_of(report_of(perfect, tmp_path / "r.html", [advice], run_facts(perfect), [warning], "dense-resnet18"))
    assert re.search(r"All frames look alike.* 1\.000 95% interval 0\.8\d\d to 1\.000 AP 1\.000 \(0\.8", text)
    assert "Early scores read low" in text
    leading = ["Good enough to publish.", "It finds 12 of 12 objects", "Advice Raise data.eval_share", "Worst mistakes"]
    places = [text.index(words) for words in [*leading, "Classes", "Model", "gate.tolerance", "Time per stage"]]
    assert places == sorted(places)


def test_a_time_limit_that_cut_training_short_comes_before_all_else(perfect, tmp_path):
    warning = Finding(kind="similar_scenes", file="", action="warning", message="All frames look alike.")
    run = run_facts(perfect)
    assert "Time limit" not in text_of(report_of(perfect, tmp_path / "r.html", run=run))
    run.model.history[0].steps_cut = 1000
    text = text_of(report_of(perfect, tmp_path / "r.html", run=run, findings=[warning]))
    assert re.search(r"classes Time limit\. .* to 200 of 1,200 steps\. Warning\. .* Good enough", text)


def test_the_only_gate_settings_shown_are_those_that_were_applied(perfect, tmp_path):
    text = text_of(report_of(perfect, tmp_path / "r.html", run=run_facts(perfect, class_tolerance=0.25)))
    assert re.findall(r"class_tolerance\W+([\d.]+)", text) == ["0.25"]
    assert "gate.min_score=0.3" in text


def test_a_later_verdict_replaces_the_first_one_and_nothing_else(perfect, tmp_path):
    report = report_of(perfect, tmp_path / "r.html", run=run_facts(perfect))
    split = perfect.splits[0]
    nothing_found = [detected([], [])[1]] * 12
    gate = GateSettings(min_score=0.3, tolerance=0.07)
    all_found = [detected([], [(BOX, 1, 0.9)])[1]] * 12
    overall, *classes = compared(perfect.task, split.examples, nothing_found, all_found, perfect.labels, gate)
    comparison = Comparison(version=7, role="serving", images=12, left_out=0, overall=overall, classes=classes)
    verdict = Verdict(blessed=False, refusals=["<!-- gate --> is worse"], comparisons=[comparison])

    assert copy_with_verdict(str(report), str(tmp_path / "again.html"), Gating(perfect.task, 1.0, gate, verdict))
    text = text_of(tmp_path / "again.html")
    assert "Not published. <!-- gate --> is worse" in text
    assert "Good enough" not in text
    assert re.findall(r"gate\.tolerance=([\d.]+)", text) == ["0.07"]
    assert re.search(r"gate AP50 12 0\.000 1\.000 -1\.000 -1\.000 to -0\.\d+ refused AP 12 .* cat AP 12", text)
    rest = re.compile("(It finds.*)The gate.*(Time per stage.*)")
    assert rest.search(text).groups() == rest.search(text_of(report)).groups()

    report.write_text("<p>A report of format 1</p>")
    assert not copy_with_verdict(str(report), str(tmp_path / "old.html"), Gating(perfect.task, 1.0, gate, verdict))


@pytest.mark.parametrize(
    ("right", "words"), [(40, "better than"), (21, "not clearly better or worse than"), (1, "worse than")]
)
def test_the_verdict_says_how_it_compares_and_claims_no_gain_that_may_be_chance(perfect, tmp_path, right, words):
    def answers(count):
        return [detected([], [(BOX, 1, 0.9)] * (number < count))[1] for number in range(40)]

    run = run_facts(perfect, tolerance=1)
    examples = [detected([(BOX, 1)], [])[0]] * 40
    overall, *classes = compared(perfect.task, examples, answers(right), answers(20), perfect.labels, run.gating.gate)
    comparison = Comparison(version=7, role="serving", images=40, left_out=0, overall=overall, classes=classes)
    gating = replace(run.gating, verdict=BLESSED.model_copy(update={"comparisons": [comparison]}))
    text = text_of(report_of(perfect, tmp_path / "r.html", run=replace(run, gating=gating)))
    assert re.search(rf"It is {words} version 7: AP50 [\d.]+ against 0\.505 on the same 40 images", text)


def test_wrong_answers_are_counted_and_their_captions_have_scores(tmp_path):
    Image.new("RGB", (96, 72)).save(tmp_path / "image.jpg")
    elsewhere = (0.7, 0.7, 0.9, 0.9)
    answers = [(BOX, 1, 0.95), (elsewhere, 2, 0.8), (elsewhere, 2, 0.6), (elsewhere, 3, 0.7)]
    cases = [detected([(BOX, 1)], answers), detected([(BOX, 2)], [])]
    report = report_of(assessed(cases, image_file=tmp_path / "image.jpg"), tmp_path / "r.html")
    assert "It finds 1 of 2 objects and draws 3 wrong boxes." in text_of(report)
    captions = map(json.loads, re.findall(r'"caption": (".*?")', report.read_text()))
    assert list(captions) == ["extra dog ×2 at up to 0.80, extra owl at 0.70", "missed dog"]


@pytest.mark.parametrize(("images", "words"), [(1, "On 1 image."), (3, "On 3 images.")])
def test_data_without_splits_is_described_in_plain_words(tmp_path, images, words):
    Image.new("RGB", (96, 72)).save(tmp_path / "image.jpg")
    assessment = assessed([classified(1, 2)] * images, split="all", image_file=tmp_path / "image.jpg")
    text = text_of(report_of(assessment, tmp_path / "r.html"))
    assert words in text
    assert "accuracy on all images" in text
    assert not re.search("the all|all accuracy|tolerance", text)


def test_of_1000_classes_those_that_need_attention_come_first():
    labels = {class_id: f"species {class_id}" for class_id in range(1000)}
    true_ids = list(labels) * 3
    right = [Instances(np.array([class_id]), scores=np.array([0.7])) for class_id in true_ids]
    answered = [right[{900: 40, 700: 701}.get(class_id, class_id)] for class_id in true_ids]
    answered[700] = right[700]
    examples = [classified(1, 1)[0]._replace(instances=Instances.of_classes(class_id)) for class_id in true_ids]
    assessment = assessed(list(zip(examples, answered, strict=True)), labels)
    [split] = assessment.splits
    assert [row.name for row in sections.class_rows(assessment, split)[:2]] == ["species 900", "species 700"]

    table = sections.confusion_table(split.review)
    names = [row.name for row in table.rows]
    assert table.rows[names.index("species 900")].cells[names.index("species 40")] == (3, 1)
    assert table.left_out == 1000 - len(names) == 976

    overall, *classes = compared(assessment.task, examples, answered, right, labels, GateSettings())
    comparison = Comparison(version=1, role="serving", images=3000, left_out=0, overall=overall, classes=classes)
    assert [row.label for row in sections.gate_rows(comparison, assessment.task)[:3]] == [
        None,
        "species 900",
        "species 700",
    ]


def test_a_gallery_that_would_grow_too_large_lists_the_worst_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "MOST_FAULTS_AND_MARKS", 10)
    Image.new("RGB", (96, 72)).save(tmp_path / "image.jpg")
    assessment = assessed(
        [detected([(BOX, 1)] * count, []) for count in (1, 3, 2, 1)], image_file=tmp_path / "image.jpg"
    )
    report = report_of(assessment, tmp_path / "r.html")
    assert "a mistake on 4 of 4 eval images. To keep this file small, it lists the worst 2." in text_of(report)
    assert re.findall(r'"name": "(\d)\.jpg"', report.read_text()) == ["1", "2"]
