"""Two models side by side on the same images, with a bootstrap interval on each difference."""

from collections.abc import Sequence

import numpy as np

from shardline.core.data.dataset import Example, scored_counts
from shardline.core.data.label_map import LabelMap
from shardline.core.settings.schema import GateSettings
from shardline.store.manifests import Difference
from shardline.vision.tasks.scores import Prediction
from shardline.vision.tasks.task import Task

RESAMPLES = 1000
ROUNDING = 1e-9  # a drop of exactly the tolerance passes


def differences(
    task: Task,
    examples: Sequence[Example],
    candidate: Sequence[Prediction],
    published: Sequence[Prediction],
    labels: LabelMap,
    gate: GateSettings,
) -> list[Difference]:
    """First over all of `labels`, then for each."""
    counts = scored_counts(examples)
    rows: list[tuple[str | None, int]] = [(name, counts[class_id]) for class_id, name in labels.items()]
    if not (total := sum(count for _, count in rows)):  # nothing shows it to be no worse
        unknown = dict.fromkeys(("label", "candidate", "published", "interval"))
        return [Difference(**unknown, count=0, tolerance=gate.tolerance, passed=gate.tolerance >= 1)]
    ours, theirs = (task.resampler(examples, predictions, labels) for predictions in (candidate, published))
    images, dice = len(examples), np.random.default_rng(0)
    # Whole images are drawn, and the same ones for both models: their mistakes go together.
    draws = (np.bincount(dice.integers(images, size=images), minlength=images) for _ in range(RESAMPLES))
    resampled = np.array([ours(drawn) - theirs(drawn) for drawn in draws]).T
    columns = zip([(None, total), *rows], ours(np.ones(images)), theirs(np.ones(images)), resampled, strict=True)
    found = []
    for (label, count), our_figure, their_figure, changes in columns:
        if count:
            tolerance = gate.tolerance if label is None else gate.class_tolerance if count >= gate.min_count else None
            low, high = np.nanpercentile(changes, [2.5, 97.5]).tolist()
            found.append(
                Difference(
                    label=label,
                    count=count,
                    candidate=our_figure,
                    published=their_figure,
                    interval=(low, high),
                    tolerance=tolerance,
                    passed=tolerance is None or bool(their_figure - our_figure <= tolerance + ROUNDING),
                )
            )
    return found
