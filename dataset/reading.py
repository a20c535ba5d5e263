"""From a folder, zip or annotation file to a checked and split data set."""

from collections.abc import Collection

from shardline.core.data.dataset import Dataset
from shardline.core.data.label_map import LabelMap
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings
from shardline.dataset.checks import data_warnings as cautions
from shardline.dataset.checks.checking import check_files
from shardline.dataset.checks.duplicates import Lookalikes
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.splits.splitting import Splitter
from shardline.store.names import KeptSplits


def read_dataset(
    data: str,
    settings: DataSettings,
    *,
    progress: Progress,
    cache: str | None = None,
    exclude: Collection[str] = (),
    known_labels: LabelMap | None = None,
    kept_splits: KeptSplits | None = None,
) -> Dataset:
    """Read, check and split the data at the absolute location `data`, which is never changed.

    `cache` is a folder that keeps each picture's check under its MD5, and `exclude` names folders never to look
    inside. Classes in `known_labels` keep their ids and new ones follow them, unless there is a label map.
    Images in `kept_splits` stay on their side, unless the data has a split of its own.
    """
    findings = Findings()
    checked = check_files(DataFiles(data, settings, exclude), findings, progress, cache, known_labels)
    used = {class_id for example in checked.examples for class_id in example.class_ids}
    if not used:
        raise bad_input(data, "the annotations hold no boxes", "Draw a box around each object first.")
    if checked.task == "classification" and len(used) < 2:
        raise bad_input(data, "all usable images are of one class", "A classifier needs two or more.")

    lookalikes = Lookalikes(checked.thumbnails)
    splitter = Splitter(data, checked.examples, checked.unchecked, lookalikes, settings.group_by, findings, kept_splits)
    splits, origin = splitter.split(checked.split_origin)
    examples = checked.examples
    for index, split in enumerate(splits):  # in place, since a second list would set the peak of memory
        examples[index] = examples[index]._replace(split=split)
    leaked = cautions.warn_of_copies(examples, lookalikes, findings)
    examples = [example for example in examples if example.split]

    for example in examples:
        if example.name in checked.unchecked:
            findings.warn("unchecked_prelabels", example.name, "nobody has checked its pre-labels; used in train only")
    dataset = Dataset(checked.task, checked.format, checked.labels, examples, origin, leaked=leaked)
    cautions.warn_of_classes(dataset, findings)
    if not settings.group_by:
        cautions.suggest_grouping(examples, findings)
    dataset.findings = sorted(findings.all, key=lambda finding: (finding.kind, finding.file))
    return dataset
