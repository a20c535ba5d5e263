"""Score an exported model on original files, so that the number reported is the number served."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shardline.core.data.dataset import Dataset, Example, scene_numbers
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.parallel import beam
from shardline.evaluation.intervals import score_interval
from shardline.evaluation.predicting import Predictor
from shardline.store.manifests import Intervals
from shardline.tasks import TASKS
from shardline.tasks.matches import Matches
from shardline.tasks.review import Review
from shardline.tasks.scores import Figures, Scores
from shardline.tasks.task import Task

TRAINING_SAMPLE = 32  # images: enough to show a wide gap to the eval score


@dataclass(frozen=True)
class SplitAssessment:
    """How a model does on one split."""

    name: str
    examples: list[Example]
    matches: Matches
    intervals: Intervals
    thresholds: Mapping[int, float]

    @property
    def scores(self) -> Scores:
        return self.matches.scores

    # Only the split that the report shows is asked for these two.
    @cached_property
    def review(self) -> Review:
        return self.matches.review(self.thresholds)

    @cached_property
    def by_size(self) -> dict[str, Figures]:
        return self.matches.by_size()

    @property
    def images(self) -> int:
        return len(self.examples)

    @cached_property
    def scenes(self) -> int:
        return len(set(scene_numbers(self.examples)))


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
    def intervals(self) -> dict[str, Intervals]:
        """The 95% intervals of the overall scores, by split."""
        return {split.name: split.intervals for split in self.splits}

    @property
    def per_class(self) -> dict[str, dict[str, Figures]]:
        """The classes' scores, by split and class name."""
        return {split.name: self._by_class_name(split.scores) for split in self.splits}

    def _by_class_name(self, scores: Scores) -> dict[str, Figures]:
        return {self.labels[class_id]: figures for class_id, figures in scores.per_class.items()}


def all_examples(splits: dict[str, list[Example]]) -> list[Example]:
    return [example for examples in splits.values() for example in examples]


def assess(
    task: Task,
    labels: LabelMap,
    splits: dict[str, list[Example]],
    predictions: Sequence[Instances],
    thresholds: Mapping[int, float] | None = None,
) -> Assessment:
    """`predictions` are for `all_examples(splits)`. Without `thresholds`, they are chosen on the first split."""
    results: list[SplitAssessment] = []
    for name, examples in splits.items():
        start = sum(earlier.images for earlier in results)
        matches = task.match(examples, predictions[start : start + len(examples)], labels)
        if thresholds is None:
            thresholds = matches.thresholds()
        matches.use(thresholds)
        results.append(SplitAssessment(name, examples, matches, _intervals(matches), thresholds))
    return Assessment(task, labels, thresholds or {}, results)


def score_on_training_images(predictor: Predictor, dataset: Dataset) -> float | None:
    """The task's metric on a random sample of the train split."""
    sample = heapq.nsmallest(TRAINING_SAMPLE, dataset.split_view("train"), key=lambda example: example.md5)
    return match_training_images(predictor, dataset, sample).scores.overall[TASKS[dataset.task].metric]


def match_training_images(predictor: Predictor, dataset: Dataset, sample: Sequence[Example]) -> Matches:
    with beam.running_with(flags=(), scratch=""):  # a job on a cluster takes longer to start than these few take
        predictions = predictor.predict(sample, "scoring training images")
    return TASKS[dataset.task].match(sample, predictions, dataset.labels)


def _intervals(matches: Matches) -> Intervals:
    scenes = np.array(scene_numbers(matches.examples))
    measured = {name: value for name, value in matches.scores.overall.items() if value is not None}
    return {name: score_interval(value, matches.contributions[name], scenes) for name, value in measured.items()}
