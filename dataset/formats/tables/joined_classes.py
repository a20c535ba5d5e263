"""Tell a cell that lists several classes, as `cloudy road`, from one class with a long name, as `polar bear`."""

import re
from collections import Counter

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.entries import Entry

_LIST_MARK = re.compile(r"\s*[,;|]\s*")
_BETWEEN_CLASSES = re.compile(rf"{_LIST_MARK.pattern}|\s+")


def separate_joined_classes(files: DataFiles, entries: list[Entry]) -> None:
    """`cat dog` is two classes if each of its parts is also a class by itself. Labels in data.classes stay whole."""
    labels = {label for entry in entries for label in entry.classes}
    between = _LIST_MARK if any(map(_LIST_MARK.search, labels)) else _BETWEEN_CLASSES
    parts = {label: between.split(label) for label in labels}
    parts = {label: own for label, own in parts.items() if len(own) > 1}
    if not parts.keys().isdisjoint(files.settings.classes):
        return
    joined = {label for label in parts if labels.issuperset(parts[label])}
    if others := {label: frozenset(parts[label]) for label in parts.keys() - joined}:
        _refuse_tags(files, entries, others, is_list=between is _LIST_MARK)
    for entry in entries:
        if joined.intersection(entry.classes):
            entry.classes = [part for label in entry.classes for part in parts.get(label, [label])]


def _refuse_tags(files: DataFiles, entries: list[Entry], parts: dict[str, frozenset[str]], is_list: bool) -> None:
    """Tags need not occur alone. They recur in other company, and one image has another's tags and more."""
    combinations = set(parts.values())
    uses = Counter(part for combination in combinations for part in combination)
    if sum(count > 1 for count in uses.values()) <= len(uses) / 2:
        return
    extended = {own for own in combinations if any(own - {part} in combinations for part in own)}
    if not (is_list or all(map(str.isdecimal, uses)) or len(extended) >= max(2, len(combinations) / 5)):
        return
    entry = next(entry for entry in entries if parts.keys() & entry.classes)
    label = min(parts.keys() & entry.classes)
    cause = f"{entry.place} has several tags, {quoted(label)}, as other rows do, but a classifier learns one class"
    fix = "Give each image one class. If each combination is a class, give one of them a name in data.classes."
    raise bad_input(files.where(entry.origin), cause, fix)
