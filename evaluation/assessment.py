"""Score an exported model on original files, so that the number reported is the number served."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.core.progress import Progress
from shardline.vision.serving.inference import load_predictor, predict_examples
from shardline.vision.tasks.scores import Figures, Prediction, Review, Scores
from shardline.vision.tasks.task import Task


@dataclass(frozen=True)
class SplitAssessment:
    name: str
    images: int
    scores: Scores
    review: Review
    predictions: list[Prediction]


@dataclass(frozen=True)
class Assessment:
    task: Task
    labels: LabelMap
    thresholds: Mapping[int, float]
    splits: list[SplitAssessment]

    @property
    def metrics(self) -> dict[str, Figures]:
        return {split.name: split.scores.overall for split in self.splits}

    @property
    def per_class(self) -> dict[str, dict[str, Figures]]:
        return {
            split.name: {self.labels[class_id]: figures for class_id, figures in split.scores.per_class.items()}
            for split in self.splits
        }


def assess(
    model: str,
    task: Task,
    labels: LabelMap,
    splits: dict[str, list[Example]],
    progress: Progress,
    thresholds: Mapping[int, float] | None = None,
) -> Assessment:
    """Without `thresholds`, they are picked on the first split."""
    predictor, results = load_predictor(model), []
    progress.start("scoring", sum(map(len, splits.values())))
    for name, examples in splits.items():
        predictions = predict_examples(predictor, examples, progress)
        if thresholds is None:
            thresholds = task.thresholds(examples, predictions, labels)
        review = task.review(examples, predictions, labels, thresholds)
        scores = task.score(examples, predictions, labels)
        results.append(SplitAssessment(name, len(examples), scores, review, predictions))
    return Assessment(task, labels, thresholds or {}, results)
