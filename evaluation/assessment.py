"""Score an exported model on original files, so that the number reported is the number served."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.core.progress import Progress
from shardline.vision.serving.inference import load_predictor, predict_examples
from shardline.vision.tasks.prediction import Prediction
from shardline.vision.tasks.scores import Figures, Review, Scores
from shardline.vision.tasks.task import Task


@dataclass(frozen=True)
class SplitAssessment:
    """How a model does on one split."""

    name: str
    images: int
    scores: Scores
    review: Review
    predictions: list[Prediction]
    by_size: dict[str, Figures]  # of the objects; only the first split, which the report shows, has them


@dataclass(frozen=True)
class Assessment:
    """How a model does on every split that it was scored on."""

    task: Task
    labels: LabelMap
    thresholds: Mapping[int, float]
    splits: list[SplitAssessment]

    @property
    def metrics(self) -> dict[str, Figures]:
        """The overall scores, by split."""
        return {split.name: split.scores.overall for split in self.splits}

    @property
    def per_class(self) -> dict[str, dict[str, Figures]]:
        """The classes' scores, by split and class name."""
        return {split.name: self._by_class_name(split.scores) for split in self.splits}

    def _by_class_name(self, scores: Scores) -> dict[str, Figures]:
        return {self.labels[class_id]: figures for class_id, figures in scores.per_class.items()}


def assess(
    model: str,
    task: Task,
    labels: LabelMap,
    splits: dict[str, list[Example]],
    progress: Progress,
    thresholds: Mapping[int, float] | None = None,
) -> Assessment:
    """Score the SavedModel in the folder `model`. Without `thresholds`, they are chosen on the first split."""
    predictor = load_predictor(model)
    progress.start("scoring", sum(len(examples) for examples in splits.values()))
    results: list[SplitAssessment] = []
    for name, examples in splits.items():
        predictions = predict_examples(predictor, examples, progress)
        if thresholds is None:
            thresholds = task.thresholds(examples, predictions, labels)
        review = task.review(examples, predictions, labels, thresholds)
        scores = task.score(examples, predictions, labels)
        by_size = {} if results else task.score_by_size(examples, predictions, labels)
        results.append(SplitAssessment(name, len(examples), scores, review, predictions, by_size))
    return Assessment(task, labels, thresholds or {}, results)
