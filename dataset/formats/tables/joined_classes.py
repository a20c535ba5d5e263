"""Tell a cell that lists several classes, as `cloudy road`, from one class with a long name, as `polar bear`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.entries import Entry
from shardline.dataset.formats.common.several_classes import is_multilabel

_LIST_MARK = re.compile(r"[,;|]")


def separate_joined_classes(files: DataFiles, entries: list[Entry], findings: Findings) -> None:
    """Give each entry the classes that its cell lists."""
    _divide_texts(files, entries, findings)
    lists = [[label.removesuffix(".0") for label in entry.classes] for entry in entries if entry.classes]
    are_flags = all(len(own) == len(lists[0]) > 1 and {"0", "1"}.issuperset(own) for own in lists)
    if lists and are_flags:  # as in [1, 0, 1], with a place for each class
        for entry, flags in zip([entry for entry in entries if entry.classes], lists, strict=True):
            entry.classes = [str(place) for place, flag in enumerate(flags) if flag == "1"]
            entry.no_class = None if entry.classes else "empty list"


def _divide_texts(files: DataFiles, entries: list[Entry], findings: Findings) -> None:
    """`cat dog` is two classes if each of its parts is also a class by itself. Labels in data.classes stay whole."""
    cells = [entry for entry in entries if entry.is_one_text]
    texts = {label for entry in cells for label in entry.classes}
    labels = {label for entry in entries for label in entry.classes}
    is_list = any(map(_LIST_MARK.search, texts))
    parts = _between_marks(texts) if is_list else {label: label.split() for label in texts}
    parts = {label: own for label, own in parts.items() if len(own) > 1}
    is_asked = files.names_one_class is False
    if not is_asked and not parts.keys().isdisjoint(files.settings.classes):
        return
    parts = {label: own for label, own in parts.items() if label not in files.settings.classes}
    joined = {label for label in parts if labels.issuperset(parts[label])}
    others = {label: frozenset(parts[label]) for label in parts.keys() - joined}

    counts = _class_counts(entries, {})
    if max(counts, default=0) > 1 and is_multilabel(files, counts):  # the table has another way to give several
        divided = joined if is_list else set()
    elif _are_tags(others.values(), is_sure=is_list or is_asked) or (is_asked and is_list):
        divided = set(parts)
        if files.names_one_class:
            entry = next(entry for entry in cells if others.keys() & entry.classes)
            cause = f"{entry.place} has several tags, {quoted(entry.classes[0])}, but a classifier learns one class"
            fix = "Set data.task=multilabel. If each combination is a class, give one of them a name in data.classes."
            raise bad_input(files.where(entry.origin), cause, fix)
    else:  # multi-label data has no name that holds its separator
        uses = Counter(part for label in labels for part in set(parts.get(label, [label])))
        shared = {part for part, count in uses.items() if count > 1} if is_list else set()
        likely = {label for label, own in others.items() if own <= shared and own & labels}
        sure = {label: parts[label] for label in joined | likely}
        divided = set(parts) if sure and is_multilabel(files, _class_counts(entries, sure)) else joined
        suspects = [label for label, own in others.items() if own & shared and label not in divided]
        if suspects and files.names_one_class is None:
            message = f"{quoted(min(suspects))} is read as one class; if it lists several, set data.task=multilabel"
            findings.warn("either_task", cells[0].origin, message)
    if doubtful := [entry for entry in cells if entry.classes[0] in others and entry.classes[0] in divided]:
        message = f"cells such as {quoted(doubtful[0].classes[0])} are read as several classes"
        findings.repaired("several_tags", doubtful[0].origin, f"{message}; one that data.classes names stays whole")
    for entry in cells:
        if entry.classes[0] in divided:
            entry.classes = parts[entry.classes[0]]


def _between_marks(labels: set[str]) -> dict[str, list[str]]:
    """Where `;` or `|` divides the classes, a comma is part of a name, unless it too stands between classes."""

    def split(text: str, marks: str) -> list[str]:
        return list(filter(None, map(str.strip, re.split(marks, text))))

    coarse = {label: split(label, "[;|]") for label in labels}
    names = {name for own in coarse.values() for name in own}
    only_commas = all(len(own) < 2 for own in coarse.values())
    fine = {name: split(name, ",") for name in names}
    fine = {name: own if only_commas or names.issuperset(own) else [name] for name, own in fine.items()}
    return {label: [part for name in own for part in fine[name]] for label, own in coarse.items()}


def _class_counts(entries: list[Entry], parts: dict[str, list[str]]) -> list[int]:
    """Of each labelled image, if these labels were divided."""
    classes = defaultdict(set)
    for entry in entries:
        for label in entry.classes:
            classes[entry.origin, entry.reference].update(parts.get(label, [label]))
    return list(map(len, classes.values()))


def _are_tags(parts: Collection[frozenset[str]], is_sure: bool) -> bool:
    """Tags need not occur alone. They recur in other company, and one image has another's tags and more."""
    combinations = set(parts)
    uses = Counter(part for combination in combinations for part in combination)
    if sum(count > 1 for count in uses.values()) <= len(uses) / 2:
        return False
    extended = {own for own in combinations if any(own - {part} in combinations for part in own)}
    return is_sure or all(map(str.isdecimal, uses)) or len(extended) >= max(2, len(combinations) / 5)
