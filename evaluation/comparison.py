"""Compare two models on the same images: overall and class by class."""

from collections.abc import Mapping, Sequence

import numpy as np

from shardline.core.data.dataset import Example, scene_numbers
from shardline.core.data.label_map import LabelMap
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.intervals import change_intervals
from shardline.evaluation.paired import pair
from shardline.evaluation.regressions import REFUSED, outcomes
from shardline.store.manifests import Change, Difference
from shardline.tasks.contributions import Contributions
from shardline.tasks.task import Task


def differences(
    task: Task,
    examples: Sequence[Example],
    candidate: Mapping[str, Contributions],
    published: Mapping[str, Contributions],
    labels: LabelMap,
    gate: GateSettings,
) -> list[Difference]:
    """The difference over all of `labels`, followed by one for each class that the examples hold.

    Both models' contributions are for these examples and labels.
    """
    class_counts = candidate[task.metric].class_counts
    counts = [class_counts.sum(), *class_counts]
    if not counts[0]:
        return [_nothing_to_compare(gate)]

    scenes = np.array(scene_numbers(examples))
    by_metric = {name: _changes(name, candidate[name], published[name], scenes, gate) for name in task.shown_metrics}

    def difference(row: int, label: str | None) -> Difference:
        changes = {name: by_row[row] for name, by_row in by_metric.items()}
        return Difference(
            passed=all(change.outcome not in REFUSED for change in changes.values()),
            **dict(changes.pop(task.metric)),
            other_metrics=changes,
            label=label,
            count=counts[row],
            tolerance=gate.tolerance if label is None else gate.class_tolerance,
        )

    return [difference(row, label) for row, label in enumerate([None, *labels.values()]) if counts[row]]


def _changes(
    metric: str, candidate: Contributions, published: Contributions, scenes: np.ndarray, gate: GateSettings
) -> list[Change]:
    """The overall change, followed by each class's."""
    paired = pair(candidate, published, scenes)
    intervals = change_intervals(paired)
    rows = zip(paired.candidate, paired.published, intervals, outcomes(metric, paired, intervals, gate), strict=True)
    return [
        Change(candidate=new, published=old, interval=interval, outcome=outcome) for new, old, interval, outcome in rows
    ]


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
