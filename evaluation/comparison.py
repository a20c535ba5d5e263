"""Compare two models on the same images, with a bootstrap interval on each difference."""

from collections.abc import Sequence

import numpy as np

from shardline.core.data.dataset import Example, scored_counts
from shardline.core.data.label_map import LabelMap
from shardline.core.settings.schema import GateSettings
from shardline.store.manifests import Difference
from shardline.vision.tasks.prediction import Prediction
from shardline.vision.tasks.scores import Resampler
from shardline.vision.tasks.task import Task

RESAMPLES = 1000
INTERVAL_PERCENTILES = (2.5, 97.5)
ROUNDING = 1e-9  # a drop of exactly the tolerance passes


def differences(
    task: Task,
    examples: Sequence[Example],
    candidate: Sequence[Prediction],
    published: Sequence[Prediction],
    labels: LabelMap,
    gate: GateSettings,
) -> list[Difference]:
    """The difference over all of `labels`, followed by one for each class that the examples hold."""
    counts = scored_counts(examples)
    total = sum(counts[class_id] for class_id in labels)
    if not total:
        return [_nothing_to_compare(gate)]

    score_candidate = task.resampler(examples, candidate, labels)
    score_published = task.resampler(examples, published, labels)
    each_image_once = np.ones(len(examples))
    candidate_scores = score_candidate(each_image_once)
    published_scores = score_published(each_image_once)
    resampled = _bootstrap_differences(score_candidate, score_published, len(examples))

    def difference(column: int, label: str | None, count: int, tolerance: float | None) -> Difference:
        low, high = np.nanpercentile(resampled[:, column], INTERVAL_PERCENTILES).tolist()
        drop = published_scores[column] - candidate_scores[column]
        return Difference(
            label=label,
            count=count,
            candidate=candidate_scores[column],
            published=published_scores[column],
            interval=(low, high),
            tolerance=tolerance,
            passed=tolerance is None or bool(drop <= tolerance + ROUNDING),
        )

    rows = [difference(column=0, label=None, count=total, tolerance=gate.tolerance)]
    for column, (class_id, label) in enumerate(labels.items(), start=1):
        count = counts[class_id]
        if count:
            tolerance = gate.class_tolerance if count >= gate.min_count else None  # a rare class is not gated
            rows.append(difference(column, label, count, tolerance))
    return rows


def _nothing_to_compare(gate: GateSettings) -> Difference:
    """Nothing shows that the candidate is no worse, so it passes only if any drop is allowed."""
    return Difference(
        label=None,
        count=0,
        candidate=None,
        published=None,
        interval=None,
        tolerance=gate.tolerance,
        passed=gate.tolerance >= 1,
    )


def _bootstrap_differences(score_candidate: Resampler, score_published: Resampler, image_count: int) -> np.ndarray:
    """The candidate's scores minus the published model's, with a row for each resample."""
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(RESAMPLES):
        # Whole images are drawn, and the same ones for both models, because their mistakes go together.
        drawn = rng.integers(image_count, size=image_count)
        draws = np.bincount(drawn, minlength=image_count)
        rows.append(score_candidate(draws) - score_published(draws))
    return np.array(rows)
