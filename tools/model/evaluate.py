"""Score a finished model on other data."""

from collections import Counter

from shardline.core.data.dataset import Dataset, Example
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.checking import check_files
from shardline.dataset.files.data_files import DataFiles
from shardline.vision.models.spec import NetworkSpec

ALL = "all"


def read_for_model(data: str, settings: DataSettings, spec: NetworkSpec, progress: Progress) -> Dataset:
    """The checked images under the model's class ids, in the data's own splits or else in one, named "all"."""
    findings = Findings()
    checked = check_files(DataFiles(data, settings, ()), findings, progress, None, spec.labels)
    if checked.task != spec.task:
        raise bad_input(data, f"this is {checked.task} data, but the model is for {spec.task}", "Give data to match.")
    for name in sorted(checked.unchecked):
        findings.leave_out("unchecked_prelabels", name, "nobody has checked its pre-labels")
    examples = [example for example in checked.examples if example.name not in checked.unchecked]
    if not examples:
        raise bad_input(data, "it holds only pre-labels that nobody has checked", "Check and save them in LabelImg.")

    known, labels, ids = {name.casefold(): class_id for class_id, name in spec.labels.items()}, dict(spec.labels), {}
    counts = Counter(class_id for example in examples for class_id in example.class_ids)
    for class_id in sorted(counts):
        name = checked.labels[class_id]
        ids[class_id] = known.get(name.casefold(), max(labels) + 1)
        if ids[class_id] not in labels:
            labels[ids[class_id]] = name
            findings.warn("unknown_class", "", f"the model does not know {name!r}, so it misses all {counts[class_id]}")
    if ids and spec.labels.keys().isdisjoint(ids.values()):
        fix = f"It knows {', '.join(list(spec.labels.values())[:10])}."
        raise bad_input(data, "none of its classes is one of the model's", fix)

    def renumbered(example: Example) -> Example:
        boxes = tuple(box._replace(label=ids[box.label]) for box in example.boxes)
        label = None if example.label is None else ids[example.label]
        return example._replace(boxes=boxes, label=label, split=example.split or ALL)

    return Dataset(checked.task, checked.format, labels, [*map(renumbered, examples)], "its own", findings.all)


def splits_to_score(dataset: Dataset) -> dict[str, list[Example]]:
    """Held-out splits where the data names any. Otherwise everything."""
    held_out = {name: examples for name in ("eval", "test") if (examples := dataset.split(name))}
    return held_out or {ALL: dataset.examples}
