"""Write the report: one HTML file with no scripts and no links to anything outside it."""

from collections import defaultdict
from dataclasses import dataclass

import jinja2
import yaml

from shardline.core import storage
from shardline.core.data.dataset import DataSummary, Finding
from shardline.core.text.display import figure
from shardline.evaluation.assessment import Assessment
from shardline.evaluation.report import charts, sections
from shardline.store.manifests import Model, Verdict
from shardline.vision.models.card import ModelCard

MOST_FINDINGS_OF_A_KIND = 50


@dataclass(frozen=True)
class RunFacts:
    """What the report says only about a model that has just been trained."""

    verdict: Verdict
    min_score: float
    model: Model
    seconds: dict[str, float]  # by stage


def write_report(
    location: str, name: str, assessment: Assessment, data: DataSummary, card: ModelCard, run: RunFacts | None = None
) -> None:
    # Only the first split is shown in detail, so that no one tunes to the mistakes on the test split.
    shown = assessment.splits[0]
    page = _template().render(
        name=name,
        assessment=assessment,
        shown=shown,
        classes=sections.class_rows(assessment, shown),
        curves=sections.precision_recall_chart(assessment.labels, shown.scores),
        confusion=sections.confusion_table(shown.review),
        gallery=sections.gallery(shown.review),
        training=sections.training_charts(run.model) if run else None,
        findings=_by_action_and_kind(data.findings),
        most_findings=MOST_FINDINGS_OF_A_KIND,
        data=data,
        spec=card.spec,
        settings=yaml.safe_dump(card.settings, sort_keys=False, allow_unicode=True),
        run=run,
    )
    storage.write_bytes(location, page.encode(errors="backslashreplace"))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    environment.globals["geometry"] = charts
    return environment.get_template("report.html")


def _by_action_and_kind(findings: list[Finding]) -> dict[tuple[str, str], list[Finding]]:
    """The groups come in the order in which they were found."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.action, finding.kind].append(finding)
    return groups
