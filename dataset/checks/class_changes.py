"""`data.classes`: rename, merge and drop classes as the labels are read. No file is changed."""

import difflib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from shardline.core.data.label_map import LabelItem
from shardline.core.errors import InputError, bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings, Reading, label_counts
from shardline.dataset.checks.classes import UserMap, class_key, listed_names, tidy_label
from shardline.tasks import TASKS

_CLASSES_IN_A_MESSAGE = 20


class _Change(NamedTuple):
    old_name: str  # as the setting spells it
    new_name: str | None  # None drops the class


class ClassChanges:
    """The changes of one command, which may read several DATA. All apply at once, so two names can be swapped.

    Each old name must be a class of at least one of the `readings`, unless it is `optional`.
    """

    def __init__(self, new_names: Mapping[str, str | None], readings: int = 1, optional: Collection[str] = ()) -> None:
        self._changes = [_Change(old_name, new_name) for old_name, new_name in new_names.items()]
        self._readings_left = readings
        self._not_found = set(new_names) - set(optional)
        self._classes_found: set[str] = set()

    def apply(self, reading: Reading, user_map: UserMap | None, findings: Findings) -> UserMap | None:
        """Change the reading's labels and ids, and give the label map with the same changes."""
        if not self._changes:
            return user_map
        counts = label_counts(reading.images)
        items = user_map.items if user_map else []
        changes = self._changes_by_label([*counts, *reading.ids.values()], items, labels_are_ids=bool(reading.ids))

        self._not_found -= {change.old_name for change in changes.values()}
        self._classes_found |= set(user_map.labels().values()) if user_map else set(map(tidy_label, counts))
        self._readings_left -= 1
        if self._not_found and not self._readings_left:
            raise _unknown_class(min(self._not_found), sorted(self._classes_found))

        _report(reading, counts, changes, findings)
        _change_labels(reading, counts, changes, findings)
        numbered = [LabelItem(class_id, name, "") for class_id, name in reading.ids.items()]
        reading.ids = {item.id: item.name for item in _changed_items(numbered, changes)}
        return replace(user_map, items=_changed_items(items, changes)) if user_map else None

    def _changes_by_label(self, labels: list[str], items: list[LabelItem], labels_are_ids: bool) -> dict[str, _Change]:
        """The change of each label and of each name in the label map. An item's names all mean one class."""
        names_in_map = {tidy_label(name) for item in items for name in _names(item)}
        exact = {tidy_label(change.old_name): change for change in self._changes}
        similar = {class_key(name): change for name, change in exact.items()}

        def change_of(label: str) -> _Change | None:
            if change := exact.get(tidy_label(label)):
                return change
            change = similar.get(class_key(label))
            if change and names_in_map >= {tidy_label(label), tidy_label(change.old_name)}:
                return None  # the label map keeps Cat and cat apart
            return change

        changes = {}
        for item in items:
            change = change_of(item.name) or change_of(item.display_name)
            if not change:
                continue
            names = _names(item)
            if labels_are_ids and str(item.id) not in names_in_map:
                names.append(str(item.id))
            for name in names:
                changes[name] = change
                similar.setdefault(class_key(name), change)
        for label in labels:
            if change := change_of(label):
                changes.setdefault(label, change)
        return changes


def _names(item: LabelItem) -> list[str]:
    return [name for name in (item.name, item.display_name) if name]


def _unknown_class(name: str, classes: list[str]) -> InputError:
    if ":" in name:
        fix = "In YAML, put a space after each colon."
    elif nearest := difflib.get_close_matches(name, classes, n=1):
        fix = f"Did you mean {quoted(nearest[0])}?"
    else:
        fix = f"Its classes are {listed_names(classes, _CLASSES_IN_A_MESSAGE)}."
    return bad_input("data.classes", f"the data has no class {quoted(name)}", fix)


def _report(reading: Reading, counts: Counter[str], changes: dict[str, _Change], findings: Findings) -> None:
    totals: Counter[_Change] = Counter()
    for label, count in counts.items():
        if label in changes:
            totals[changes[label]] += count
    noun = TASKS[reading.task].label_rules.noun
    for (old_name, new_name), total in sorted(totals.items(), key=lambda entry: entry[0].old_name):
        outcome = "dropped" if new_name is None else f"read as {quoted(new_name)}"
        message = f"{counted(total, noun)} of {quoted(old_name)} {outcome}, as data.classes asks"
        findings.repaired("class_changed", "", message)


def _change_labels(reading: Reading, counts: Counter[str], changes: dict[str, _Change], findings: Findings) -> None:
    """An image that loses all its labels stays, as a negative example, unless it needs a class."""
    new_names = {label: changes[label].new_name if label in changes else label for label in counts}
    kept = []
    for image in reading.images:
        labels = image.labels
        image.instances = image.instances[[new_names[label] is not None for label in labels]].relabelled(new_names)
        if TASKS[reading.task].names_one_class and labels and not image.labels:
            findings.leave_out("dropped_class", image.name, f"data.classes drops its class {quoted(labels[0])}")
        else:
            kept.append(image)
    if not kept:
        raise bad_input("data.classes", "it drops every image of the data", "Keep two classes or more.")
    reading.images = kept


def _changed_items(items: list[LabelItem], changes: dict[str, _Change]) -> list[LabelItem]:
    """A new name that is listed already keeps its id. Any other takes the id of the first class that becomes it."""
    new_keys = {class_key(change.new_name) for change in changes.values() if change.new_name}
    listed_keys = {class_key(name) for item in items for name in _names(item)}
    changed = []
    for item in items:
        change = changes.get(item.name)
        if not change or new_keys.intersection(map(class_key, _names(item))):
            changed.append(item)
        elif change.new_name and class_key(change.new_name) not in listed_keys:
            listed_keys.add(class_key(change.new_name))
            changed.append(LabelItem(item.id, change.new_name, ""))
    return changed
