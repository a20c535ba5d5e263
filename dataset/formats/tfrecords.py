"""Existing TFRecords, with the Object Detection API's keys or with one class for each image."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from typing import Any

from shardline.core import storage
from shardline.core.data.label_map import MAX_CLASS_ID
from shardline.core.data.sources import READ_ERRORS, scan_records
from shardline.core.errors import bad_input
from shardline.core.settings.data import DataSettings
from shardline.core.text.strings import decode, printable, quoted
from shardline.dataset import limits
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    RawBox,
    Reading,
    Untrusted,
    number,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import RECORD_NAME, DataFiles
from shardline.dataset.files.split_names import splits_of_files

_CORNERS = [f"image/object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]

_Features = dict[str, list[Any]]


def find(files: DataFiles) -> list[str]:
    if named := _named_in_settings(files):
        return list(named)
    if files.settings.format == "tfrecord" and files.annotation_scope in files.sizes:
        return [files.annotation_scope]
    return [name for name in files.annotations("") if RECORD_NAME.search(name)]


def _named_in_settings(files: DataFiles) -> dict[str, str | None]:
    settings = files.settings
    if settings.eval_records and not settings.train_records:
        raise bad_input("data.eval_records", "it is set without data.train_records", "Set both.")
    splits: dict[str, str | None] = {}
    for split, patterns in (("train", settings.train_records), ("eval", settings.eval_records)):
        for name in (name for pattern in patterns for name in _matching(files, pattern, f"data.{split}_records")):
            if splits.setdefault(name, split) != split:
                cause = "it is in both data.train_records and data.eval_records"
                raise bad_input(files.where(name), cause, "Leave data.eval_records out to have it split.")
    return splits


def _matching(files: DataFiles, pattern: str, setting: str) -> list[str]:
    """Also takes the Object Detection API's `train.record@10`, for ten shards."""
    if pattern in files.sizes:
        return [pattern]
    parts = re.sub(r"@(\d+)$", lambda count: f"-?????-of-{count[1]:0>5}", pattern).split("/")
    fixed = next((i for i, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    start = files.locate("/".join(parts[:fixed]) or ".", setting)
    if fixed == len(parts):
        names = [
            n for n in files.sizes if n == start or (n.startswith(posixpath.join(start, "")) and RECORD_NAME.search(n))
        ]
    else:
        prefix = posixpath.join(start, "")
        names = [
            n
            for n in files.sizes
            if n.startswith(prefix) and fnmatch.fnmatchcase(n[len(prefix) :], "/".join(parts[fixed:]))
        ]
    if not names:
        raise bad_input(pattern, f"no record file matches this in {files.folder}", f"Correct {setting}.")
    return sorted(names)


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    _refuse_missing_shards(files, names)
    named = _named_in_settings(files)
    splits = named or splits_of_files(names)
    origin = "data.train_records and data.eval_records" if named else "record file names"
    records = _Records(files.settings, findings)
    for name in names:
        records.add_file(files, name, splits[name])
    return records.reading(files.where(names[0]), origin)


def _refuse_missing_shards(files: DataFiles, names: list[str]) -> None:
    if files.settings.train_records or files.annotation_scope in names:
        return
    present = defaultdict(set)
    for name in names:
        if match := re.fullmatch(r"(.*-)(\d{1,6})(-of-(\d{1,6}).*)", name):
            present[match[1], len(match[2]), match[3], int(match[4])].add(int(match[2]))
    for (start, digits, end, total), numbers in present.items():
        if len(numbers) < total:
            missing = min(set(range(int(total in numbers), total)) - numbers)  # some tools count from 1
            fix = "Restore it, or name the files to use in data.train_records."
            raise bad_input(files.where(f"{start}{missing:0{digits}d}{end}"), "this shard is missing", fix)


class _Records:
    def __init__(self, settings: DataSettings, findings: Findings) -> None:
        self._settings, self._findings = settings, findings
        self._images: dict[str, Annotated] = {}
        self._pairs: set[tuple[int, str]] = set()  # every class id with the name that stood beside it
        self._keys: set[str] = set()

    def add_file(self, files: DataFiles, name: str, split: str | None) -> None:
        key, position = self._settings.image_key, 0
        most = max(limits.MAX_IMAGE_BYTES, limits.MAX_UNPACK_RATIO * files.sizes[name])
        try:
            for position, (source, features) in enumerate(scan_records(files.source(name), key), 1):
                if source.offset > most:
                    raise bad_input(files.where(name), "it unpacks to more than the limit", "Unpack it first.")
                self._keys |= features.keys()
                if not isinstance(_first(features, key), bytes):
                    cause = f"record {position} has no picture under {quoted(key)}; it has {self._listed_keys()}"
                    raise bad_input(files.where(name), cause, "Set data.image_key.")
                stated = posixpath.basename(_text(_first(features, "image/filename") or position).replace("\\", "/"))
                image_name = storage.join(name, stated)
                while image_name in self._images or image_name in self._findings.explained:
                    image_name += f"#{position}"
                try:
                    image = Annotated(image_name, source, name, units="stored fractions", split=split)
                    self._images[image_name] = self._fill(image, features)
                except Untrusted as fault:
                    self._findings.distrust(image_name, fault)
        except READ_ERRORS as error:
            cause = f"it is not a whole TFRecord file of tf.train.Example (record {position + 1}: {error})"
            raise bad_input(files.where(name), cause, "Copy or write it again.") from None

    def _listed_keys(self) -> str:
        return printable(", ".join(sorted(self._keys)[:20])) or "no features"

    def _fill(self, image: Annotated, features: _Features) -> Annotated:
        settings = self._settings
        if settings.task != "detection":
            image.label = next(iter(self._labels(features, settings.label_key, settings.text_key)), None)
            if len(features.get(settings.label_key, [])) > 1:
                raise unreadable("the record has several classes")
        corners = [features.get(key, []) for key in _CORNERS]
        labels = self._labels(features, "image/object/class/label", "image/object/class/text", image.label is None)
        # ImageNet's records have a class and unnamed boxes.
        if settings.task == "classification" or (image.label is not None and not labels):
            return image
        if any(len(values) != len(labels) for values in corners):
            raise unreadable("the record's lists of corners and classes differ in length")
        image.label = None
        if "image/width" in features and min(
            size := stated_size(_first(features, "image/width"), _first(features, "image/height"))
        ):
            image.size = size
        difficult, crowd = (features.get(f"image/object/{key}", []) for key in ("difficult", "is_crowd"))
        for at, label in enumerate(labels):
            xmin, ymin, xmax, ymax = (number(values[at], "a corner") for values in corners)
            if max(xmin, ymin, xmax, ymax) > 2:
                raise unreadable("the record's boxes are in pixels, where they should be shares of a side, 0 to 1")
            flags = difficult[at : at + 1] == [1], crowd[at : at + 1] == [1]
            image.boxes.append(RawBox(label, xmin, ymin, xmax, ymax, *flags))
        return image

    def _labels(self, features: _Features, id_key: str, text_key: str, remember: bool = True) -> list[str]:
        ids, texts = features.get(id_key, []), [_text(text) for text in features.get(text_key, [])]
        labels = texts if texts and all(map(str.strip, texts)) else [_text(value) for value in ids]
        if not all(map(str.strip, labels)):
            raise unreadable("the record has an empty class name")
        if remember and len(ids) == len(labels):
            self._pairs |= {(i, label) for i, label in zip(ids, labels, strict=True) if isinstance(i, int)}
        return labels

    def reading(self, where: str, origin: str) -> Reading:
        images = list(self._images.values())
        detection = any(image.boxes for image in images)
        if images and not detection and all(image.label is None for image in images):
            cause = (
                f"the records hold no boxes and no {quoted(self._settings.label_key)}; they have {self._listed_keys()}"
            )
            raise bad_input(where, cause, "For classification, set data.label_key.")
        for image in images:
            if detection:
                image.label = None
            elif image.label is None:
                self._findings.leave_out("unlabelled", image.name, "has no class")
        images = [image for image in images if detection or image.label is not None]
        ids = dict(sorted(self._pairs))
        one_to_one = len(ids) == len(self._pairs) == len(set(ids.values()))
        if ids and not (one_to_one and int(detection) <= min(ids) <= max(ids) <= MAX_CLASS_ID):
            message = "the records' class ids are out of range or do not match their names; the names are used"
            self._findings.repaired("class_ids", "", message)
            ids = {}
        return Reading("detection" if detection else "classification", images, origin, ids)


def _first(features: _Features, key: str) -> Any:
    return next(iter(features.get(key, [])), None)


def _text(value: object) -> str:
    return decode(value).text if isinstance(value, bytes) else str(value)
