"""Existing TFRecords, with the Object Detection API's keys or with one class for each image.

Records are written by `dataset/records`, which needs checked images and runs in Beam.
"""

import fnmatch
import posixpath
import re
from collections import defaultdict
from typing import Any

from shardline.core import storage
from shardline.core.data.dataset import TaskName
from shardline.core.data.instances import NO_OBJECTS, Box, Instances
from shardline.core.data.label_map import MAX_CLASS_ID
from shardline.core.data.sources import READ_ERRORS, scan_records
from shardline.core.errors import bad_input
from shardline.core.text.decoding import decode
from shardline.core.text.display import printable, quoted
from shardline.dataset import limits
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    Reading,
    Unusable,
    number,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import RECORD_NAME, DataFiles
from shardline.dataset.files.split_names import splits_of_files
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.common.several_classes import is_multilabel, several_classes
from shardline.tasks import TASKS

_CORNERS = [f"image/object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
_FAR_OUTSIDE = 2.0  # no share of a side is this large; the record is in pixels
_SHARD_NAME = re.compile(r"(?P<start>.*-)(?P<number>\d{1,6})(?P<end>-of-(?P<total>\d{1,6}).*)")

_Features = dict[str, list[Any]]


def find(files: DataFiles) -> list[str]:
    if named := _named_in_settings(files):
        return list(named)
    if files.settings.format == "tfrecord" and files.annotation_scope in files.sizes:
        return [files.annotation_scope]
    return [name for name in files.annotations("") if RECORD_NAME.search(name)]


def _named_in_settings(files: DataFiles) -> dict[str, str | None]:
    """The split of each file that data.train_records and data.eval_records name."""
    settings = files.settings
    if settings.eval_records and not settings.train_records:
        raise bad_input("data.eval_records", "it is set without data.train_records", "Set both.")
    splits: dict[str, str | None] = {}
    for split, patterns in (("train", settings.train_records), ("eval", settings.eval_records)):
        for pattern in patterns:
            for name in _matching(files, pattern, f"data.{split}_records"):
                if splits.setdefault(name, split) != split:
                    cause = "it is in both data.train_records and data.eval_records"
                    raise bad_input(files.where(name), cause, "Leave data.eval_records out to have it split.")
    return splits


def _matching(files: DataFiles, pattern: str, setting: str) -> list[str]:
    """The files that a path or a wildcard names. Also takes the Object Detection API's `train.record@10`."""
    if pattern in files.sizes:
        return [pattern]
    expanded = re.sub(r"@(\d+)$", lambda count: f"-?????-of-{count[1]:0>5}", pattern)
    fixed, wildcard = _split_at_wildcard(expanded)
    start = files.locate(fixed or ".", setting)
    prefix = posixpath.join(start, "")
    inside = [name for name in files.sizes if name.startswith(prefix)]
    if wildcard:
        names = [name for name in inside if fnmatch.fnmatchcase(name.removeprefix(prefix), wildcard)]
    else:
        names = [name for name in inside if RECORD_NAME.search(name)]
        if start in files.sizes:
            names.append(start)
    if not names:
        raise bad_input(pattern, f"no record file matches this in {files.folder}", f"Correct {setting}.")
    return sorted(names)


def _split_at_wildcard(pattern: str) -> tuple[str, str]:
    """The folders before the first one with a wildcard, and the rest."""
    parts = pattern.split("/")
    for index, part in enumerate(parts):
        if re.search(r"[*?[]", part):
            return "/".join(parts[:index]), "/".join(parts[index:])
    return pattern, ""


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    _refuse_missing_shards(files, names)
    named = _named_in_settings(files)
    splits = named or splits_of_files(names)
    origin = "data.train_records and data.eval_records" if named else "record file names"
    records = _RecordReader(files, findings)
    for name in names:
        records.add_file(files, name, splits[name])
    return records.reading(files.where(names[0]), origin)


def _refuse_missing_shards(files: DataFiles, names: list[str]) -> None:
    if files.settings.train_records or files.annotation_scope in names:  # the user chose these very files
        return
    present = defaultdict(set)
    for name in names:
        if match := _SHARD_NAME.fullmatch(name):
            series = (match["start"], len(match["number"]), match["end"], int(match["total"]))
            present[series].add(int(match["number"]))
    for (start, digits, end, total), numbers in present.items():
        if len(numbers) < total:
            first = 1 if total in numbers else 0  # some tools count from 1
            missing = min(set(range(first, total)) - numbers)
            fix = "Restore it, or name the files to use in data.train_records."
            raise bad_input(files.where(f"{start}{missing:0{digits}d}{end}"), "this shard is missing", fix)


class _RecordReader:
    """Collects the records of all files, since only all of them together show the task and the class ids."""

    def __init__(self, files: DataFiles, findings: Findings) -> None:
        self._files = files
        self._settings = files.settings
        self._findings = findings
        self._images: dict[str, Annotated] = {}
        self._ids_and_names: set[tuple[int, str]] = set()  # every class id with the name that stood beside it
        self._keys: set[str] = set()  # of all features seen, to show in errors
        self._unlabelled: set[str] = set()  # images without even an empty list of classes

    def add_file(self, files: DataFiles, name: str, split: str | None) -> None:
        image_key = self._settings.image_key
        most_bytes = max(limits.MAX_IMAGE_BYTES, limits.MAX_UNPACK_RATIO * files.sizes[name])
        position = 0
        try:
            for position, (source, features) in enumerate(scan_records(files.source(name), image_key), 1):
                if source.offset > most_bytes:
                    raise bad_input(files.where(name), "it unpacks to more than the limit", "Unpack it first.")
                self._keys |= features.keys()
                if not isinstance(_first(features, image_key), bytes):
                    cause = f"record {position} has no image under {quoted(image_key)}; it has {self._listed_keys()}"
                    raise bad_input(files.where(name), cause, "Set data.image_key.")
                image_name = self._unique_name(name, position, features)
                image = Annotated(image_name, source, name, units="stored fractions", split=split)
                try:
                    self._images[image_name] = self._fill(image, features)
                except Unusable as fault:
                    self._findings.skip_unusable(image_name, fault)
        except READ_ERRORS as error:
            cause = f"it is not a whole TFRecord file of tf.train.Example (record {position + 1}: {error})"
            raise bad_input(files.where(name), cause, "Copy or write it again.") from None

    def _unique_name(self, file: str, position: int, features: _Features) -> str:
        stated = _text(_first(features, "image/filename") or position)
        name = storage.join(file, posixpath.basename(stated.replace("\\", "/")))
        while name in self._images or name in self._findings.explained:
            name += f"#{position}"
        return name

    def _listed_keys(self) -> str:
        return printable(", ".join(sorted(self._keys)[:20])) or "no features"

    def _fill(self, image: Annotated, features: _Features) -> Annotated:
        """Give an image its class or its boxes. Where a record has both, data.task decides, and else the boxes win."""
        wanted = self._files.family
        labels = [] if wanted == "detection" else self._image_labels(features)
        box_labels = self._labels(
            features, "image/object/class/label", "image/object/class/text", remember_ids=not labels
        )
        if not labels and self._settings.label_key not in features:
            self._unlabelled.add(image.name)
        if labels and (wanted == "classification" or not box_labels):  # ImageNet's boxes are unnamed
            image.instances = Instances.of_classes(*labels)
        if image.labels or wanted == "classification":
            return image
        image.instances = Instances.of(_boxes(features, box_labels))
        size = stated_size(_first(features, "image/width"), _first(features, "image/height"))
        if min(size) != 0:
            image.size = size
        return image

    def _image_labels(self, features: _Features) -> list[str]:
        """Several names for one id are synonyms."""
        labels = self._labels(features, self._settings.label_key, self._settings.text_key)
        ids = features.get(self._settings.label_key, [])
        if len(set(ids)) < len(ids):
            raise unreadable("the record has several classes, and one of them twice")
        return labels[:1] if len(ids) == 1 else labels

    def _labels(self, features: _Features, id_key: str, text_key: str, remember_ids: bool = True) -> list[str]:
        """The class names, or the ids as text where names are missing."""
        ids = features.get(id_key, [])
        labels = [_text(text) for text in features.get(text_key, [])]
        if not labels or not all(map(str.strip, labels)):
            labels = [_text(class_id) for class_id in ids]
        if not all(map(str.strip, labels)):
            raise unreadable("the record has an empty class name")
        if remember_ids and len(ids) == len(labels):
            for class_id, label in zip(ids, labels, strict=True):
                if isinstance(class_id, int):
                    self._ids_and_names.add((class_id, label))
        return labels

    def reading(self, where: str, split_origin: str) -> Reading:
        images = list(self._images.values())
        task: TaskName
        if any(image.has_boxes for image in images):
            task = "detection"
            for image in images:
                if not image.has_boxes:
                    image.instances = NO_OBJECTS
        else:
            class_counts = [len(image.labels) for image in images if image.name not in self._unlabelled]
            task = "multilabel" if is_multilabel(self._files, class_counts) else "classification"
            images = self._with_classes(images, where, TASKS[task].names_one_class)
        return Reading(task, images, split_origin, self._class_ids(task))

    def _with_classes(self, images: list[Annotated], where: str, only_one: bool) -> list[Annotated]:
        if images and not any(image.labels for image in images):
            label_key = quoted(self._settings.label_key)
            cause = f"the records hold no boxes and no {label_key}; they have {self._listed_keys()}"
            raise bad_input(where, cause, "For classification, set data.label_key.")
        usable = []
        for image in images:
            if image.name in self._unlabelled or (only_one and not image.labels):
                self._findings.leave_out("unlabelled", image.name, "has no class")
            elif only_one and len(image.labels) > 1:
                self._findings.skip_unusable(image.name, several_classes(image.labels))
            else:
                usable.append(image)
        return usable

    def _class_ids(self, task: TaskName) -> dict[int, str]:
        """The records' own ids, or none if they cannot be kept."""
        ids = dict(sorted(self._ids_and_names))
        one_to_one = len(ids) == len(self._ids_and_names) == len(set(ids.values()))
        in_range = all(TASKS[task].label_rules.first_class_id <= class_id <= MAX_CLASS_ID for class_id in ids)
        if one_to_one and in_range:
            return ids
        message = "the records' class ids are out of range or do not match their names; the names are used"
        self._findings.repaired("class_ids", "", message)
        return {}


def _boxes(features: _Features, labels: list[str]) -> list[Box]:
    corners = [features.get(key, []) for key in _CORNERS]
    if any(len(values) != len(labels) for values in corners):
        raise unreadable("the record's lists of corners and classes differ in length")
    boxes = []
    for index, label in enumerate(labels):
        xyxy = [number(values[index], "a corner") for values in corners]
        if max(xyxy) > _FAR_OUTSIDE:
            raise unreadable("the record's boxes are in pixels, where they should be shares of a side, 0 to 1")
        difficult = _is_flagged(features, "image/object/difficult", index)
        crowd = _is_flagged(features, "image/object/is_crowd", index)
        boxes.append(Box.from_xyxy(label, xyxy, difficult, crowd))
    return boxes


def _is_flagged(features: _Features, key: str, index: int) -> bool:
    flags = features.get(key, [])
    return index < len(flags) and flags[index] == 1


def _first(features: _Features, key: str) -> Any:
    return next(iter(features.get(key, [])), None)


def _text(value: object) -> str:
    return decode(value).text if isinstance(value, bytes) else str(value)


FORMAT = Format(
    name="tfrecord",
    description="TFRecords",
    tasks=("detection", "classification"),
    find=find,
    read=read,
    embeds_images=True,
)
