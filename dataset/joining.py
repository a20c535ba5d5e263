"""Read several DATA, each by itself, and join them into one data set by the names of their classes."""

import posixpath
from collections import Counter
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

from shardline.core import storage
from shardline.core.data.dataset import Example, TaskName
from shardline.core.data.label_map import LabelMap
from shardline.core.data.spool import spooled
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import printable, quoted
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.checking import Checked, check_files
from shardline.dataset.checks.class_changes import ClassChanges
from shardline.dataset.checks.classes import class_key, number_classes, numbered
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named
from shardline.dataset.splits.splitting import Part
from shardline.tasks import TASKS


class _Read(NamedTuple):
    location: str
    name: str  # the folder that its images and findings get
    folder: str  # that its own names are relative to
    checked: Checked
    findings: Findings


def check_several(
    locations: list[str],
    settings: DataSettings,
    findings: Findings,
    progress: Progress,
    cache: str | None,
    exclude: Collection[str],
    known: LabelMap | None,
    usual_task: TaskName | None,
) -> tuple[Checked, list[Part]]:
    """The joined data, and which of its examples each DATA gave. The order of `locations` changes nothing."""
    _refuse_overlap(locations)
    changes = ClassChanges(settings.classes, readings=len(locations))
    reads: list[_Read] = []
    for name, location in sorted(zip(_names_of(locations), locations, strict=True), key=lambda pair: pair[0] + "/"):
        files = DataFiles(location, settings, exclude, usual_task)
        own_findings = Findings()
        checked = check_files(files, own_findings, progress, cache, known, changes=changes)
        reads.append(_Read(location, name, files.folder, checked, own_findings))
        both_have_boxes = TASKS[checked.task].has_boxes and TASKS[reads[0].checked.task].has_boxes
        if checked.task != reads[0].checked.task and not both_have_boxes:
            cause = f"this is {checked.task} data, but {reads[0].location} is {reads[0].checked.task} data"
            raise bad_input(location, cause, "Give DATA of one task, or choose it with data.task.")

    if settings.task == "auto":
        _refuse_lone_folders(reads)
    labels, ids = _joined_classes(reads, settings, known)
    formats = dict.fromkeys(format for read in reads for format in read.checked.format.split("+"))
    task = max((read.checked.task for read in reads), key=lambda task: TASKS[task].has_masks)
    joined = Checked(task, "+".join(formats), labels, [], "", masks=sum(read.checked.masks for read in reads))
    used = {example.source.location for read in reads for example in read.checked.examples}
    parts = []
    for read in reads:
        _adopt_findings(read, used, findings)
        parts.append(_add(read, joined, ids, findings))
    return joined, parts


def _refuse_overlap(locations: list[str]) -> None:
    for position, location in enumerate(locations):
        for other in locations[:position] + locations[position + 1 :]:
            if location == other:
                raise bad_input(location, "it is given twice", "Give each DATA once.")
            if location.startswith(other + "/") and not location.lower().endswith(".zip"):
                raise bad_input(location, f"it lies inside {other}, which is read whole", "Give only one of them.")


def _names_of(locations: list[str]) -> list[str]:
    """The last part of each location, with as many of the folders above as it takes to tell it from the others."""
    paths = [location.strip("/").split("/") for location in locations]
    names = []
    for path in paths:
        depth = 1
        while depth < len(path) and sum(other[-depth:] == path[-depth:] for other in paths) > 1:
            depth += 1
        names.append("-".join(path[-depth:]))
    return names


def _refuse_lone_folders(reads: list[_Read]) -> None:
    """A DATA's only folder is a class if another DATA has that class. Otherwise it may be unlabelled images."""
    names = [set(read.checked.counts_by_name()) for read in reads]
    uses = Counter(class_key(name) for own_names in names for name in own_names)
    for read, own_names in zip(reads, names, strict=True):
        if read.checked.format == "folders" and len(own_names) == 1 and uses[class_key(min(own_names))] == 1:
            cause = f"its only class would be the folder {quoted(min(own_names))}, which no other DATA has"
            raise bad_input(read.location, cause, "If that is a class, add --set data.task=classification.")


def _joined_classes(
    reads: list[_Read], settings: DataSettings, known: LabelMap | None
) -> tuple[LabelMap, dict[str, int]]:
    """The label map, and the id of each DATA's class names. Ids that one DATA brings along may clash with another's."""
    first = reads[0].checked
    if settings.label_map:
        for other in reads:
            if other.checked.labels != first.labels:
                cause = f"its label map differs from that of {reads[0].location}"
                raise bad_input(other.location, cause, "Set data.label_map to one file for all DATA.")
        return first.labels, {name: class_id for class_id, name in first.labels.items()}
    counts = sum((read.checked.counts_by_name() for read in reads), Counter[str]())
    return number_classes(counts, known or {}, TASKS[first.task].label_rules.first_class_id)


def _adopt_findings(read: _Read, used: set[str], findings: Findings) -> None:
    """Two annotation files may share a folder, and then each lacks the images that the other labels."""
    for finding in read.findings.all:
        if finding.kind != "unlabelled" or storage.join(read.folder, finding.file) not in used:
            file = posixpath.join(printable(read.name), finding.file).rstrip("/")
            findings.all.append(finding.model_copy(update={"file": file}))


def _add(read: _Read, joined: Checked, ids: dict[str, int], findings: Findings) -> Part:
    checked = read.checked
    new_ids = {class_id: ids[name] for class_id, name in checked.labels.items() if name in ids}
    for class_id, new_id in new_ids.items():
        if checked.labels[class_id] != joined.labels[new_id]:
            message = f"label {quoted(checked.labels[class_id])} read as {quoted(joined.labels[new_id])}"
            findings.repaired("label_spelling", read.name, message)

    # As in `shardline run pets/train pets/valid`.
    own_name = posixpath.basename(read.location).removesuffix(".zip")
    has_splits = any(example.split for example in checked.examples)
    split_by_name = None if has_splits else split_named(own_name, strict=True)
    start = len(joined.examples)

    def as_joined(example: Example) -> Example:
        name = f"{read.name}/{example.name}"
        instances = numbered(example.instances, new_ids)
        return example._replace(name=name, split=split_by_name or example.split, instances=instances)

    joined.examples = spooled(chain(joined.examples, map(as_joined, checked.examples)))
    joined.thumbnails.extend(checked.thumbnails)
    return Part(read.name, range(start, len(joined.examples)), "its name" if split_by_name else checked.split_origin)
