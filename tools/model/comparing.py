"""Two models side by side. Only scores on the same images and classes are ever subtracted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from rich.console import Console

from shardline.core.console import print_table
from shardline.core.data.dataset import Example, scene_numbers
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.spool import Spool
from shardline.core.text.display import counted, figure, printable
from shardline.dataset.checks.classes import class_key
from shardline.tasks.contributions import Contributions
from shardline.tasks.task import Task


class PairedScore(BaseModel):
    baseline: float
    candidate: float
    interval: tuple[float, float]  # of candidate minus baseline

    @property
    def cells(self) -> list[str]:
        low, high = self.interval
        change = self.candidate - self.baseline
        verdict = "better" if low > 0 else "worse" if high < 0 else "may be chance" if change else "same"
        return [figure(self.baseline), figure(self.candidate), f"{change:+.3f}", f"{low:+.3f} to {high:+.3f}", verdict]


class PairedScores(BaseModel):
    """Two models' scores on the same images, with the gate's intervals."""

    images: int
    metrics: dict[str, PairedScore]  # empty if the images hold none of the classes that both models know
    per_class: dict[str, dict[str, PairedScore]]  # by class name and metric
    classes_left_out: list[str]  # the images hold them, but they are not known to both models


class Predictions(NamedTuple):
    """What one model returns for each example, in the ids of its own `labels`."""

    labels: LabelMap
    by_image: Sequence[Instances]


def compare(
    task: Task, examples: Sequence[Example], labels: LabelMap, baseline: Predictions, candidate: Predictions
) -> PairedScores:
    """`labels` are those of the examples. A class that only one model knows would be a gain that hides losses."""
    # SciPy is slow to import, and a list of runs does without it.
    from shardline.evaluation.intervals import change_intervals
    from shardline.evaluation.paired import pair

    known = [ids_by_name(model.labels, labels).values() for model in (baseline, candidate)]
    shared = {class_id: name for class_id, name in labels.items() if all(class_id in ids for ids in known)}
    present = {class_id for example in examples for class_id in example.scored_class_ids}
    left_out = [labels[class_id] for class_id in sorted(present - shared.keys())]
    scores = PairedScores(images=len(examples), metrics={}, per_class={}, classes_left_out=left_out)
    if present.isdisjoint(shared):
        return scores

    def contributions(model: Predictions) -> dict[str, Contributions]:
        new_ids = ids_by_name(model.labels, labels)
        unknown = max(labels) + 1
        renumbered = Spool(
            found.relabelled({class_id: new_ids.get(class_id, unknown) for class_id in found.classes.tolist()})
            for found in model.by_image
        )
        return task.match(examples, renumbered, shared).contributions

    before, after = contributions(baseline), contributions(candidate)
    for metric in task.shown_metrics:
        paired = pair(after[metric], before[metric], np.array(scene_numbers(examples)))
        overall, *by_class = (
            PairedScore(baseline=old, candidate=new, interval=interval)
            for old, new, interval in zip(paired.published, paired.candidate, change_intervals(paired), strict=True)
        )
        scores.metrics[metric] = overall
        class_metric = task.class_metric if metric == task.metric else metric
        for (class_id, name), score in zip(shared.items(), by_class, strict=True):
            if class_id in present:
                scores.per_class.setdefault(name, {})[class_metric] = score
    return scores


def ids_by_name(labels: LabelMap, known: LabelMap) -> dict[int, int]:
    """The id in `known` of each class of `labels` that it has. Case is ignored, except where it tells two apart."""
    known_ids = {name: class_id for class_id, name in known.items()}
    names = set(labels.values())
    respelled = {class_key(name).casefold(): class_id for name, class_id in known_ids.items() if name not in names}
    ids = {}
    for class_id, name in labels.items():
        known_id = known_ids[name] if name in known_ids else respelled.pop(class_key(name).casefold(), None)
        if known_id is not None:
            ids[class_id] = known_id
    return ids


def print_paired(out: Console, by_split: Mapping[str, PairedScores], baseline: str, candidate: str) -> None:
    """A table for each split. Only the first has the classes, so that no one tunes to the test split."""
    for position, (split, scores) in enumerate(by_split.items()):
        out.print(f"\nOn the same {counted(scores.images, 'image')} ({split}), which neither model trained on:")
        rows = [[metric, *score.cells] for metric, score in scores.metrics.items()]
        if position == 0 and len(scores.per_class) > 1:
            for name, by_metric in scores.per_class.items():
                rows += [[f"{name} {metric}", *score.cells] for metric, score in by_metric.items()]
        if rows:
            print_table(out, [["", baseline, candidate, "change", "interval", ""], *rows])
        else:
            out.print("They show no class that both models know.")
        if scores.classes_left_out:
            out.print(printable(f"Left out, since not both models know them: {', '.join(scores.classes_left_out)}"))
