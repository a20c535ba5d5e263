"""Write the report: one HTML file that refers to nothing outside it."""

from collections import defaultdict
from dataclasses import dataclass

import yaml
from markupsafe import Markup

from shardline.core import storage
from shardline.core.data.dataset import DataSummary, Finding
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.assessment import Assessment
from shardline.evaluation.regressions import REFUSED
from shardline.evaluation.report import sections
from shardline.evaluation.report.gallery import content_security_policy, gallery
from shardline.evaluation.report.rendering import render
from shardline.evaluation.score_warnings import score_warnings
from shardline.models.architectures import ARCHITECTURES
from shardline.models.card import ModelCard
from shardline.store.manifests import Advice, TrainerManifest, Verdict
from shardline.tasks.task import Task

MOST_FINDINGS_OF_A_KIND = 50
MOST_REFUSALS = 8
# A model is reused when any other section changes, so what its card says of those can be out of date.
TRAINING_SECTIONS = ("preset", "data", "model", "train", "augment")


@dataclass(frozen=True)
class Gating:
    """One application of the gate."""

    task: Task
    score: float | None  # on eval
    gate: GateSettings  # as applied: `min_score` has its value
    verdict: Verdict


@dataclass(frozen=True)
class RunFacts:
    """What the report says only about a model that has just been trained."""

    gating: Gating
    model: TrainerManifest
    seconds: dict[str, float]  # by stage


def write_report(
    location: str,
    name: str,
    assessment: Assessment,
    data: DataSummary,
    card: ModelCard,
    advice: list[Advice],
    run: RunFacts | None = None,
) -> None:
    # Only the first split is shown in detail, so that no one tunes to the mistakes on the test split.
    shown = assessment.splits[0]
    task = assessment.task
    entries = sections.gallery_entries(shown.review, task)
    settings = {section: values for section, values in card.settings.items() if section in TRAINING_SECTIONS}
    page = render(
        "report.html",
        policy=content_security_policy(),
        name=name,
        assessment=assessment,
        shown=shown,
        warnings=score_warnings(data.findings),
        gate_parts=_gate_parts(run.gating, again=False) if run else {},
        classes=sections.class_rows(assessment, shown),
        weakest_first=len(assessment.labels) > sections.MOST_CLASSES_IN_ORDER,
        curves=sections.precision_recall_chart(assessment.labels, shown.scores),
        # Of an image's several labels, none is taken for another.
        confusion=sections.confusion_table(shown.review) if task.has_boxes or task.names_one_class else None,
        gallery=gallery(entries, sections.legend(task)),
        answer_noun=sections.answer_noun(task),
        listed_mistakes=len(entries),
        training=sections.training_charts(run.model) if run else None,
        findings=_by_action_and_kind(data.findings),
        most_findings=MOST_FINDINGS_OF_A_KIND,
        data=data,
        spec=card.spec,
        recipe=ARCHITECTURES[card.spec.architecture].recipe,
        settings=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
        advice=advice,
        run=run,
    )
    _write(location, page)


def copy_with_verdict(report: str, location: str, gating: Gating) -> bool:
    """Copy a report, with a later verdict in place of its own. False if it comes from a release that marks none."""
    page = storage.read_bytes(report).decode()
    for name, part in _gate_parts(gating, again=True).items():
        pieces = page.split(_marker(name))
        if len(pieces) != 3:
            return False
        before, _, after = pieces
        page = "".join([before, part, after])
    _write(location, page)
    return True


def _gate_parts(gating: Gating, again: bool) -> dict[str, Markup]:
    """The parts of the page that depend on the gate, each between two markers."""
    rows = {each.version: sections.gate_rows(each, gating.task) for each in gating.verdict.comparisons}
    parts = {}
    for name in ("verdict", "gate"):
        part = render(
            f"{name}.html", **vars(gating), again=again, most_refusals=MOST_REFUSALS, rows=rows, refused=REFUSED
        )
        parts[name] = _marker(name) + part + _marker(name)
    return parts


def _marker(name: str) -> Markup:
    """Users' text is escaped, so it cannot hold one of these."""
    return Markup(f"<!-- {name} -->")


def _write(location: str, page: str) -> None:
    storage.write_bytes(location, page.encode(errors="backslashreplace"))


def _by_action_and_kind(findings: list[Finding]) -> dict[tuple[str, str], list[Finding]]:
    """The groups come in the order in which they were found."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.action, finding.kind].append(finding)
    return groups
