"""The report: one HTML file with no scripts and no links to anything outside it."""

import base64
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import yaml

from shardline.core import storage
from shardline.core.data.dataset import DataSummary, Finding
from shardline.core.data.sources import read_source
from shardline.core.parallel.beam import in_threads
from shardline.core.text.wording import figure
from shardline.evaluation.assessment import Assessment, SplitAssessment
from shardline.evaluation.report import charts
from shardline.evaluation.report.charts import Line, line_chart
from shardline.store.manifests import Model, Verdict
from shardline.vision.images import decode_upright, encode_jpeg
from shardline.vision.models.card import ModelCard
from shardline.vision.models.sizing import Resize
from shardline.vision.tasks.scores import Mistake, Review

GALLERY_SIZE = 12
THUMBNAIL = Resize((560, 560), keep_aspect=True)
MOST_CURVES = 10
MOST_CONFUSED_CLASSES = 24
MOST_FINDINGS_OF_A_KIND = 50


@dataclass(frozen=True)
class RunFacts:
    """What a report says only about a model that was just trained."""

    verdict: Verdict
    min_score: float
    model: Model
    seconds: dict[str, float]


def write_report(
    location: str, name: str, assessment: Assessment, data: DataSummary, card: ModelCard, run: RunFacts | None = None
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    environment.globals["geometry"] = charts
    findings: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in data.findings:
        findings[finding.action, finding.kind].append(finding)
    shown = assessment.splits[0]  # the test split is only reported, so that no one tunes to its mistakes
    page = environment.get_template("report.html").render(
        name=name,
        assessment=assessment,
        shown=shown,
        classes=_class_rows(assessment, shown),
        curves=_precision_recall(assessment, shown),
        confusion=_confusion(shown.review),
        gallery=list(in_threads(_with_picture, shown.review.mistakes[:GALLERY_SIZE])),
        training=run and _training_charts(run.model),
        findings=findings,
        most_findings=MOST_FINDINGS_OF_A_KIND,
        data=data,
        spec=card.spec,
        settings=yaml.safe_dump(card.settings, sort_keys=False, allow_unicode=True),
        run=run,
    )
    storage.write_bytes(location, page.encode(errors="backslashreplace"))


def _class_rows(assessment: Assessment, shown: SplitAssessment) -> list[dict[str, Any]]:
    rows, key = [], assessment.task.class_metric
    for index, (class_id, name) in enumerate(assessment.labels.items()):
        figures = shown.scores.per_class[class_id] | shown.review.precision_and_recall(index)
        if assessment.thresholds:
            figures["threshold"] = assessment.thresholds.get(class_id)
        for other in assessment.splits[1:]:
            figures[f"{other.name} {key}"] = other.scores.per_class[class_id][key]
        rows.append({"name": name, "count": shown.scores.counts[class_id], "figures": figures, "lead": figures[key]})
    return rows


def _precision_recall(assessment: Assessment, shown: SplitAssessment) -> charts.Chart | None:
    weakest = sorted(shown.scores.curves.items(), key=lambda item: sum(item[1]))[:MOST_CURVES]
    lines = [
        Line(assessment.labels[class_id], list(zip(np.linspace(0, 1, len(curve)).tolist(), curve, strict=True)))
        for class_id, curve in weakest
    ]
    return line_chart(lines, "recall", y_most=1)


def _confusion(review: Review) -> dict[str, Any]:
    matrix = review.confusion
    involved = matrix.sum(axis=0) + matrix.sum(axis=1)
    errors = involved - 2 * matrix.diagonal()
    used = np.flatnonzero(involved).tolist()
    kept = sorted(sorted(used, key=lambda index: -errors[index])[:MOST_CONFUSED_CLASSES])
    rows = [
        (review.names[row], [(matrix[row, column], matrix[row, column] / max(matrix[row].sum(), 1)) for column in kept])
        for row in kept
    ]
    return {"rows": rows, "left_out": len(used) - len(kept)}


def _training_charts(model: Model) -> dict[str, charts.Chart | None]:
    phases = {point.phase: [p for p in model.history if p.phase == point.phase] for point in model.history}
    losses = [Line(phase, [(p.step, p.loss) for p in points]) for phase, points in phases.items()]
    scores = [
        Line(phase, [(p.step, p.score) for p in points if p.score is not None]) for phase, points in phases.items()
    ]
    return {"loss": line_chart(losses, "step"), "score": line_chart(scores, "step", y_most=1, dots=True)}


def _with_picture(mistake: Mistake) -> tuple[Mistake, str]:
    example = mistake.example
    height, width = THUMBNAIL.of(example.height, example.width)
    picture = decode_upright(read_source(example.source), at_least=(height, width))
    picture.thumbnail((width, height))
    return mistake, base64.b64encode(encode_jpeg(picture, quality=80)).decode()
