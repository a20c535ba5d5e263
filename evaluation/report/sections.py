"""The content of the report's tables, charts and gallery, ready for the template."""

import base64
from dataclasses import dataclass

import numpy as np

from shardline.core.data.label_map import LabelMap
from shardline.core.data.sources import read_source
from shardline.core.parallel.beam import in_threads
from shardline.evaluation.assessment import Assessment, SplitAssessment
from shardline.evaluation.report.charts import Chart, Line, line_chart
from shardline.store.manifests import Model
from shardline.vision.images import decode_upright, encode_jpeg
from shardline.vision.models.sizing import Resize
from shardline.vision.tasks.scores import Figures, Mistake, Review, Scores

GALLERY_SIZE = 12
THUMBNAIL = Resize((560, 560), keep_aspect=True)
THUMBNAIL_QUALITY = 80
MOST_CURVES = 10
MOST_CONFUSED_CLASSES = 24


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


def gallery(review: Review) -> list[tuple[Mistake, str]]:
    """The worst mistakes, each with its image as a small JPEG in base64."""
    worst = review.mistakes[:GALLERY_SIZE]
    return list(zip(worst, in_threads(_thumbnail, worst), strict=True))


def _thumbnail(mistake: Mistake) -> str:
    example = mistake.example
    height, width = THUMBNAIL.of(example.height, example.width)
    image = decode_upright(read_source(example.source), (height, width), example.white_level)
    image.thumbnail((width, height))
    return base64.b64encode(encode_jpeg(image, quality=THUMBNAIL_QUALITY)).decode()
