"""Assessments of made-up predictions, for what is built on them: advice and pages."""

import numpy as np
from networks import spec_of

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.settings.schema import Settings
from shardline.evaluation.assessment import assess
from shardline.evaluation.comparison import differences
from shardline.evaluation.report.page import write_report
from shardline.models.card import ModelCard
from shardline.store.manifests import TrainerManifest, TrainingPoint
from shardline.tasks import TASKS
from shardline.tasks.classification.task import from_probabilities

LABELS = {1: "cat", 2: "dog", 3: "owl"}


def classified(truth, answer, score=0.7):
    """An example and its prediction."""
    probabilities = np.full(4, (1 - score) / 3)
    probabilities[answer] = score
    example = Example("", Source(""), "", 72, 96, "eval", Instances.of_classes(truth))
    return example, from_probabilities(probabilities)


def detected(truths, answers, size=(72, 96)):
    """An example and its prediction. A truth is its corners and class id; an answer also has a score."""
    example = Example("", Source(""), "", *size, "eval", Instances.of(Box(*box, label) for box, label in truths))
    prediction = Instances(
        classes=np.array([class_id for _, class_id, _ in answers], int),
        scores=np.array([score for _, _, score in answers]),
        boxes=np.array([corners for corners, _, _ in answers]).reshape(-1, 4),
    )
    return example, prediction


def assessed(cases, labels=LABELS, split="eval", image_file=""):
    """The assessment of cases from `classified` or `detected`, which all show `image_file`."""
    examples = [
        example._replace(name=example.name or f"{number}.jpg", source=Source(str(image_file)))
        for number, (example, _) in enumerate(cases)
    ]
    task = TASKS["classification" if examples[0].instances.boxes is None else "detection"]
    predictions = [prediction for _, prediction in cases]
    thresholds = dict.fromkeys(labels, 0.5) if task.has_boxes else {}
    return assess(task, labels, {split: examples}, predictions, thresholds)


def compared(task, examples, candidate, published, labels, gate):
    """The differences between two models, from their predictions."""
    contributions = [task.match(examples, predictions, labels).contributions for predictions in (candidate, published)]
    return differences(task, examples, *contributions, labels, gate)


def trained_model(scores, phase="heads"):
    """A Trainer's manifest with an evaluation every 100 steps, and a loss that keeps falling."""
    history = [
        TrainingPoint(step=100 * number, phase=phase, loss=1 / number, images_per_second=9, input_wait=0, score=score)
        for number, score in enumerate(scores, start=1)
    ]
    best = max(reversed(history), key=lambda point: point.score)
    return TrainerManifest(records="", name="resnet18", weights="imagenet", best_step=best.step, history=history)


def report_of(assessment, file, advice=(), run=None, findings=(), model="resnet18"):
    task = "detection" if assessment.task.has_boxes else "classification"
    dataset = Dataset(task, "voc", assessment.labels, assessment.splits[0].examples, "folders", list(findings))
    card = ModelCard(spec=spec_of(task, model), settings=Settings().model_dump(mode="json"))
    write_report(str(file), "pets", assessment, dataset.summary(), card, list(advice), run)
    return file
