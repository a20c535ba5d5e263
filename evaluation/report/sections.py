"""The content of the report's tables, charts and gallery, ready for the template."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shardline.core.data.label_map import LabelMap
from shardline.evaluation.assessment import Assessment, SplitAssessment
from shardline.evaluation.report.charts import Chart, Line, line_chart
from shardline.evaluation.report.gallery import MOST_IMAGES, Entry, Topic
from shardline.store.manifests import Change, Comparison, TrainerManifest
from shardline.tasks.review import Fault, Review
from shardline.tasks.scores import Figures, Scores
from shardline.tasks.task import Task

MOST_CURVES = 10
MOST_CONFUSED_CLASSES = 24
MOST_FAULTS_NAMED = 4
MOST_CLASSES_IN_ORDER = 25  # fit a table without scrolling; of more, those that need attention come first
MOST_FAULTS_AND_MARKS = 300_000  # in the gallery, so that a browser can open the page


@dataclass(frozen=True)
class ClassRow:
    name: str
    count: int
    score: float | None  # the task's class metric, which is drawn as a bar
    figures: Figures  # the table's columns


class GateRow(NamedTuple):
    label: str | None  # None for all classes together
    items: int  # boxes or images
    metric: str
    change: Change


@dataclass(frozen=True)
class ConfusionRow:
    name: str
    cells: list[tuple[int, float]]  # a count, and its share of the row


@dataclass(frozen=True)
class ConfusionTable:
    rows: list[ConfusionRow]  # the columns come in the same order
    left_out: int  # how many classes did not fit


def answer_noun(task: Task) -> str:
    """What one of a model's answers is called."""
    return "mask" if task.has_masks else "box" if task.has_boxes else "label"


def legend(task: Task) -> dict[str, str]:
    noun = answer_noun(task)
    truths = {"true": f"true {noun}, found", "missed": f"true {noun}, missed"}
    return truths | {"right": "right prediction", "wrong": "wrong prediction"} if task.has_boxes else {}


def class_rows(assessment: Assessment, shown: SplitAssessment) -> list[ClassRow]:
    """Each class's figures on the split that is shown, followed by its score on the other splits."""
    metric = assessment.task.class_metric
    other_splits = [split for split in assessment.splits if split is not shown]
    rows = []
    for index, (class_id, name) in enumerate(assessment.labels.items()):
        figures = shown.scores.per_class[class_id] | shown.review.precision_and_recall(index)
        if assessment.task.has_masks:  # each score comes twice, and the page is only so wide
            figures = {key: value for key, value in figures.items() if not key.endswith("AP75")}
        if assessment.thresholds:
            figures["threshold"] = assessment.thresholds.get(class_id)
        for split in other_splits:
            figures[f"{split.name} {metric}"] = split.scores.per_class[class_id][metric]
        rows.append(ClassRow(name, shown.scores.counts[class_id], figures[metric], figures))
    if len(rows) > MOST_CLASSES_IN_ORDER:
        rows.sort(key=lambda row: math.inf if row.score is None else row.score)
    return rows


def gate_rows(comparison: Comparison, task: Task) -> list[GateRow]:
    """A row for each metric of the overall difference, the classes that were refused, and then the others."""
    classes = comparison.classes
    if len(classes) > MOST_CLASSES_IN_ORDER:
        classes = sorted(classes, key=lambda row: -row.drop)
    return [
        GateRow(row.label, row.count, metric, change)
        for row in (comparison.overall, *sorted(classes, key=lambda row: row.passed))
        for metric, change in row.by_metric(task.class_metric if row.label else task.metric).items()
    ]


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
    """The confusion matrix of the classes that occur. If they are too many, of those in the commonest confusions."""
    occurring = np.flatnonzero(review.true_counts + review.answer_counts).tolist()
    confused = [position for positions, _ in review.commonest_confusions for position in positions]
    kept = sorted(list(dict.fromkeys(confused + occurring))[:MOST_CONFUSED_CLASSES])
    names = [*review.classes, "nothing"]
    rows = []
    for position, counts in zip(kept, review.confusion(kept).tolist(), strict=True):
        row_total = max(review.true_counts[position], 1)
        rows.append(ConfusionRow(names[position], [(count, count / row_total) for count in counts]))
    return ConfusionTable(rows, left_out=len(occurring) - len(kept))


def training_charts(model: TrainerManifest) -> dict[str, Chart | None]:
    """The loss and the eval score against the step, with a line for each phase."""
    phases = dict.fromkeys(point.phase for point in model.history)
    losses = []
    scores = []
    for phase in phases:
        points = [point for point in model.history if point.phase == phase]
        losses.append(Line(phase, [(point.step, point.loss) for point in points]))
        scores.append(Line(phase, [(point.step, point.score) for point in points if point.score is not None]))
    return {"loss": line_chart(losses, "step"), "score": line_chart(scores, "step", y_most=1, dots=True)}


def gallery_entries(review: Review, task: Task) -> list[Entry]:
    """The worst mistakes, as many as fit."""
    entries: list[Entry] = []
    size = 0
    for image in review.mistakes:
        faults = review.faults(image)
        marks = review.marks(image) if len(entries) < MOST_IMAGES else []
        caption = _class_caption(faults[0]) if task.names_one_class else _caption(faults)
        entries.append(Entry(review.examples[image], caption, _topics(faults, review.confident_score), marks))
        size += len(faults) + len(marks)
        if size >= MOST_FAULTS_AND_MARKS:
            break
    return entries


def _topics(faults: list[Fault], confident_score: float) -> set[Topic]:
    topics = set()
    for fault in faults:
        for class_name in filter(None, (fault.truth, fault.answer)):
            topics.add(Topic(fault.kind, class_name))
            if fault.score >= confident_score:
                topics.add(Topic("confident mistake", class_name))
    return topics


def _class_caption(fault: Fault) -> str:
    return f"{fault.truth}, taken for {fault.answer} at {fault.score:.2f}"


def _caption(faults: list[Fault]) -> str:
    """It names the classes, which any boxes do only once the image is zoomed, with the highest score of each kind."""
    counts = Counter(_describe(fault) for fault in faults)
    highest = {_describe(fault): fault.score for fault in sorted(faults, key=lambda fault: fault.score)}
    named = counts.most_common(MOST_FAULTS_NAMED)
    parts = []
    for text, count in named:
        score = f" at {'up to ' * (count > 1)}{highest[text]:.2f}" if highest[text] else ""
        parts.append(f"{text}{f' ×{count}' * (count > 1)}{score}")
    if others := counts.total() - sum(count for _, count in named):
        parts.append(f"{others} more")
    return ", ".join(parts)


def _describe(fault: Fault) -> str:
    if fault.truth and fault.answer:
        return f"{fault.truth} taken for {fault.answer}"
    return f"{fault.kind} {fault.truth or fault.answer}"
