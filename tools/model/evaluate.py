"""Score a finished model on other data."""

from collections import Counter

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.label_map import LabelMap
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.checking import check_files
from shardline.dataset.checks.class_changes import ClassChanges
from shardline.dataset.files.data_files import DataFiles
from shardline.vision.models.card import ModelCard
from shardline.vision.tasks import TASKS

ALL = "all"  # the split of images that the data itself puts in none
MOST_CLASSES_NAMED = 10


def read_for_model(data: str, settings: DataSettings, card: ModelCard, progress: Progress) -> Dataset:
    """Read and check the data, and give its classes the model's ids. The data keeps its own splits, if it has any.

    Classes are renamed and dropped as they were for training, wherever the settings do not say otherwise.
    """
    spec = card.spec
    findings = Findings()
    in_training = card.settings.get("data", {}).get("classes", {})
    changes = ClassChanges(in_training | settings.classes, optional=in_training)
    checked = check_files(DataFiles(data, settings, ()), findings, progress, known=spec.labels, changes=changes)
    if checked.task != spec.task:
        raise bad_input(data, f"this is {checked.task} data, but the model is for {spec.task}", "Give data to match.")
    for name in sorted(checked.unchecked):
        findings.leave_out("unchecked_prelabels", name, "nobody has checked its pre-labels")
    examples = [example for example in checked.examples if example.name not in checked.unchecked]
    if not examples:
        raise bad_input(data, "it holds only pre-labels that nobody has checked", "Check and save them in LabelImg.")

    labels, new_ids = _match_classes(examples, checked.labels, spec.labels, findings)
    if new_ids and spec.labels.keys().isdisjoint(new_ids.values()):
        known = ", ".join(list(spec.labels.values())[:MOST_CLASSES_NAMED])
        raise bad_input(data, "none of its classes is one of the model's", f"It knows {known}.")

    task = TASKS[spec.task]
    examples = [task.renumber(example, new_ids)._replace(split=example.split or ALL) for example in examples]
    return Dataset(checked.task, checked.format, labels, examples, "its own", findings.all)


def _match_classes(
    examples: list[Example], data_labels: LabelMap, model_labels: LabelMap, findings: Findings
) -> tuple[LabelMap, dict[int, int]]:
    """Match the classes by name, ignoring case.

    Returns the model's labels followed by the classes that it does not know, and the new id for each id in the data.
    """
    model_ids = {name.casefold(): class_id for class_id, name in model_labels.items()}
    counts = Counter(class_id for example in examples for class_id in example.class_ids)
    labels = dict(model_labels)
    new_ids = {}
    for data_id, count in sorted(counts.items()):
        name = data_labels[data_id]
        new_id = model_ids.get(name.casefold())
        if new_id is None:
            new_id = max(labels) + 1
            labels[new_id] = name
            findings.warn("unknown_class", "", f"the model does not know {name!r}, so it misses all {count}")
        new_ids[data_id] = new_id
    return labels, new_ids


def splits_to_score(dataset: Dataset) -> dict[str, list[Example]]:
    """The held-out splits, if the data names any. Otherwise all of the data."""
    held_out = {}
    for name in ("eval", "test"):
        if examples := dataset.split(name):
            held_out[name] = examples
    return held_out or {ALL: dataset.examples}
