"""The content of the report's tables, charts and gallery, ready for the template."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from shardline.core.data.label_map import LabelMap
from shardline.evaluation.assessment import Assessment, SplitAssessment
from shardline.evaluation.report.charts import Chart, Line, line_chart
from shardline.evaluation.report.gallery import Entry, Topic
from shardline.store.manifests import Model
from shardline.vision.tasks.scores import Fault, Figures, Mistake, Review, Scores

MOST_CURVES = 10
MOST_CONFUSED_CLASSES = 24
MOST_FAULTS_NAMED = 4
BOX_LEGEND = {
    "true": "true box, found",
    "missed": "true box, missed",
    "right": "right prediction",
    "wrong": "wrong prediction",
}


@dataclass(frozen=True)
class ClassRow:
    name: str
    count: int
    score: float | None  # the task's class metric, which is drawn as a bar
    figures: Figures  # the table's columns


@dataclass(frozen=True)
class ConfusionRow:
    name: str
    cells: list[tuple[int, float]]  # a count, and its share of the row


@dataclass(frozen=True)
class ConfusionTable:
    rows: list[ConfusionRow]  # the columns come in the same order
    left_out: int  # how many classes did not fit


@dataclass(frozen=True)
class TrainingCharts:
    loss: Chart | None
    score: Chart | None


def class_rows(assessment: Assessment, shown: SplitAssessment) -> list[ClassRow]:
    """Each class's figures on the split that is shown, followed by its score on the other splits."""
    metric = assessment.task.class_metric
    other_splits = [split for split in assessment.splits if split is not shown]
    rows = []
    for index, (class_id, name) in enumerate(assessment.labels.items()):
        figures = shown.scores.per_class[class_id] | shown.review.precision_and_recall(index)
        if assessment.thresholds:
            figures["threshold"] = assessment.thresholds.get(class_id)
        for split in other_splits:
            figures[f"{split.name} {metric}"] = split.scores.per_class[class_id][metric]
        rows.append(ClassRow(name, shown.scores.counts[class_id], figures[metric], figures))
    return rows


def precision_recall_chart(labels: LabelMap, scores: Scores) -> Chart | None:
    """The curves of the weakest classes. None if the scores have no curves."""
    weakest_first = sorted(scores.curves, key=lambda class_id: sum(scores.curves[class_id]))
    lines = []
    for class_id in weakest_first[:MOST_CURVES]:
        precisions = scores.curves[class_id]
        recalls = np.linspace(0, 1, len(precisions)).tolist()
        lines.append(Line(labels[class_id], list(zip(recalls, precisions, strict=True))))
    return line_chart(lines, "recall", y_most=1)


def confusion_table(review: Review) -> ConfusionTable:
    """The confusion matrix of the classes that occur. If they are too many, of those with the most errors."""
    matrix = review.confusion
    occurrences = matrix.sum(axis=0) + matrix.sum(axis=1)
    errors = occurrences - 2 * matrix.diagonal()
    occurring = np.flatnonzero(occurrences).tolist()
    most_errors_first = sorted(occurring, key=lambda index: -errors[index])
    kept = sorted(most_errors_first[:MOST_CONFUSED_CLASSES])
    rows = []
    for index in kept:
        row_total = max(matrix[index].sum(), 1)
        cells = [(count, count / row_total) for count in matrix[index, kept]]
        rows.append(ConfusionRow(review.names[index], cells))
    return ConfusionTable(rows, left_out=len(occurring) - len(kept))


def training_charts(model: Model) -> TrainingCharts:
    """The loss and the eval score against the step, with a line for each phase."""
    phases = dict.fromkeys(point.phase for point in model.history)
    losses = []
    scores = []
    for phase in phases:
        points = [point for point in model.history if point.phase == phase]
        losses.append(Line(phase, [(point.step, point.loss) for point in points]))
        scores.append(Line(phase, [(point.step, point.score) for point in points if point.score is not None]))
    return TrainingCharts(loss=line_chart(losses, "step"), score=line_chart(scores, "step", y_most=1, dots=True))


def gallery_entries(review: Review) -> list[Entry]:
    confident_score = review.confident_score
    return [
        Entry(mistake.example, _caption(mistake), _topics(mistake, confident_score), mistake.marks)
        for mistake in review.mistakes
    ]


def _topics(mistake: Mistake, confident_score: float) -> set[Topic]:
    topics = set()
    for fault in mistake.faults:
        for class_name in filter(None, (fault.truth, fault.answer)):
            topics.add(Topic(fault.kind, class_name))
            if fault.score >= confident_score:
                topics.add(Topic("confident mistake", class_name))
    return topics


def _caption(mistake: Mistake) -> str:
    """A detector's caption names the classes, because its boxes have no tags until the image is zoomed."""
    if not mistake.marks:
        return mistake.caption
    counts = Counter(_describe(fault) for fault in mistake.faults)
    named = counts.most_common(MOST_FAULTS_NAMED)
    parts = [text if count == 1 else f"{text} ×{count}" for text, count in named]
    if others := counts.total() - sum(count for _, count in named):
        parts.append(f"{others} more")
    return ", ".join(parts)


def _describe(fault: Fault) -> str:
    if fault.truth and fault.answer:
        return f"{fault.truth} taken for {fault.answer}"
    return f"{fault.kind} {fault.truth or fault.answer}"
