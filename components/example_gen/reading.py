"""From a folder, zip or annotation file to a checked and split data set."""

from collections.abc import Collection

from shardline.components.example_gen import cautions
from shardline.components.example_gen.annotations import Findings
from shardline.components.example_gen.checking import check_files
from shardline.components.example_gen.duplicates import Lookalikes
from shardline.components.example_gen.files import DataFiles
from shardline.components.example_gen.splits import Splitter
from shardline.components.names import KeptSplits
from shardline.core.data_settings import DataSettings
from shardline.core.dataset import Dataset
from shardline.core.errors import bad_input
from shardline.core.label_map import LabelMap
from shardline.core.progress import Progress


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
