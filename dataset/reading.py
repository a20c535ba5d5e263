"""From a folder, zip or annotation file to a checked and split data set."""

from collections.abc import Collection
from functools import lru_cache
from itertools import compress

import numpy as np

from shardline.core import storage
from shardline.core.data.dataset import Dataset, Example, TaskName, count_classes
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.sources import Source
from shardline.core.data.spool import spooled
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings
from shardline.dataset.checks import data_warnings
from shardline.dataset.checks.checking import check_files
from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.checks.mask_repairs import require_masks
from shardline.dataset.checks.repairs import share_white_level
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.joining import check_several
from shardline.dataset.splits import split_warnings
from shardline.dataset.splits.scene_search import find_scenes
from shardline.dataset.splits.splitting import Part, Splitter
from shardline.store.names import KeptSplits
from shardline.tasks import TASKS

_NO_SOURCE = Source("")


def read_dataset(
    data: str,
    settings: DataSettings,
    *,
    progress: Progress,
    cache: str | None = None,
    exclude: Collection[str] = (),
    known_labels: LabelMap | None = None,
    kept_splits: KeptSplits | None = None,
    usual_task: TaskName | None = None,
) -> Dataset:
    """Read, check and split the data at the absolute location `data`, and any in `data.more`. None is changed.

    `cache` is a folder that keeps each image's check under its MD5, and `exclude` names folders never to look
    inside. Classes in `known_labels` keep their ids and new ones follow them, unless there is a label map.
    Images in `kept_splits` stay on their side, unless the data has a split of its own. With data.task=auto, labels
    that allow several tasks are read for the `usual_task`.
    """
    findings = Findings()
    if settings.unlabelled:  # it may lie inside the data
        exclude = [*exclude, storage.absolute(settings.unlabelled)]
    if settings.more:
        locations = [data, *map(storage.absolute, settings.more)]
        checked, parts = check_several(
            locations, settings, findings, progress, cache, exclude, known_labels, usual_task
        )
    else:
        checked = check_files(DataFiles(data, settings, exclude, usual_task), findings, progress, cache, known_labels)
        parts = [Part("", range(len(checked.examples)), checked.split_origin)]
    task = TASKS[checked.task]
    examples = [_slim(example, task.names_one_class) for example in checked.examples]
    rules = task.label_rules
    if len(count_classes(examples)) < rules.fewest_classes:
        raise bad_input(data, rules.too_few_classes, rules.too_few_classes_fix)

    near_copies = NearCopies(checked.thumbnails)
    scenes = find_scenes(examples, checked.thumbnails, near_copies, settings.group_by, findings, progress)
    division = Splitter(data, examples, parts, scenes, settings, findings, kept_splits).split()
    for index, split in enumerate(division.splits):  # in place, since a second list would set the peak of memory
        examples[index] = examples[index]._replace(split=split)
    scenes.mark(examples, settings.eval_share)
    split_warnings.warn_of_scenes(examples, scenes, checked.labels, findings)
    leaked = data_warnings.warn_of_copies(examples, checked.examples, near_copies, findings)
    examples = [example for example in examples if example.split]
    share_white_level(examples, findings)
    for example in examples:
        if example.unchecked:
            findings.warn("unchecked_prelabels", example.name, "nobody has checked its pre-labels; used in train only")

    dataset = Dataset(checked.task, checked.format, checked.labels, examples, division.origin, leaked=leaked)
    dataset.masks = checked.masks
    dataset.split_made_here = division.made_here
    if not division.partly_own:
        split_warnings.warn_of_shares(dataset, settings, findings)
    if not settings.group_by:
        data_warnings.suggest_grouping(examples, findings)
    dataset.examples = spooled(
        example._replace(source=whole.source, instances=whole.instances)
        for example, whole in zip(examples, compress(checked.examples, division.splits), strict=True)
    )
    if task.has_masks and settings.task != "auto":
        require_masks(dataset, data)
    data_warnings.warn_of_classes(dataset, findings)
    dataset.findings = sorted(findings.all, key=lambda finding: (finding.kind, finding.file))
    return dataset


def _slim(example: Example, names_one_class: bool) -> Example:
    """What the split needs in memory. The source and the corners, most of a large set, are left blank."""
    instances = Instances.of_classes(*example.class_ids)
    if not names_one_class:  # its classes are then split as objects are: one scene may have other ones in each image
        instances = Instances(instances.classes, _blank_boxes(len(instances)))
    return example._replace(source=_NO_SOURCE, instances=instances)


@lru_cache
def _blank_boxes(count: int) -> np.ndarray:
    return np.broadcast_to(0.0, (count, 4))
