"""From the labels as typed to classes with ids."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelItem, LabelMap, parse_label_map
from shardline.core.errors import bad_input
from shardline.core.text.display import printable, quoted
from shardline.dataset import limits
from shardline.dataset.annotations import Findings, Reading, label_counts
from shardline.dataset.files.data_files import DataFiles
from shardline.tasks import TASKS

_BACKGROUND = re.compile(r"(?i)_*(background|bg|none_of_the_above|unlabell?ed)_*")
_LABEL_MAP_NAME = re.compile(r"(?i)label_?-?map[^/]*$")
_LABEL_MAP_ITEM = re.compile(r"(?m)^\s*item\s*:?\s*[{<]")
_INVISIBLE = re.compile("[\0\u200b\ufeff]")


@dataclass(frozen=True)
class UserMap:
    """A label map that came with the data or the settings."""

    where: str
    items: list[LabelItem]

    def labels(self) -> dict[int, str]:
        """Display names, such as `person` for `/m/01g317`, wherever they tell the classes apart."""
        uses = Counter(item.display_name for item in self.items)
        labels = {}
        for item in self.items:
            if item.display_name and uses[item.display_name] == 1:
                labels[item.id] = tidy_label(item.display_name)
            else:
                labels[item.id] = tidy_label(item.name)
        return labels


def find_label_map(files: DataFiles, findings: Findings) -> UserMap | None:
    """`data.label_map`, or else the one lying in the data."""
    maps = []
    for name in _label_map_files(files):
        where = files.where(name)
        text = files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES)
        maps.append(UserMap(where, parse_label_map(text, where)))
    for other in maps[1:]:
        if other.labels() != maps[0].labels():
            cause = f"this label map disagrees with {other.where}"
            raise bad_input(maps[0].where, cause, "Choose one with --set data.label_map=FILE.")
    return maps[0] if maps else None


def _label_map_files(files: DataFiles) -> list[str]:
    if chosen := files.settings.label_map:
        name = files.locate(chosen, "data.label_map")
        if name not in files.sizes:
            raise bad_input(chosen, "this is a folder", "Set data.label_map to a .pbtxt file.")
        return [name]
    candidates = files.ending_in(".pbtxt", ".pbtxt.txt")
    return [name for name in candidates if _LABEL_MAP_NAME.search(name) or _LABEL_MAP_ITEM.search(files.head(name))]


@lru_cache(maxsize=4096)
def tidy_label(label: str) -> str:
    """A label without invisible characters and stray spaces."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", label))
    return printable(" ".join(visible.split()))


@lru_cache(maxsize=4096)
def class_key(label: str) -> str:
    """The same for labels that differ only in case, width or spaces. In an alphabet, though, `a` is not `A`."""
    tidy = tidy_label(label)
    return tidy if len(tidy) == 1 else unicodedata.normalize("NFKC", tidy).replace(" ", "").casefold()


def assign_ids(
    reading: Reading, user_map: UserMap | None, known: LabelMap | None, findings: Findings
) -> tuple[dict[int, str], dict[str, int]]:
    """The label map, and the id of every label as typed."""
    counts = label_counts(reading.images)
    if user_map:
        labels, ids = _from_user_map(reading, user_map, counts)
    else:
        labels, ids = number_classes(counts, known or reading.ids, TASKS[reading.task].label_rules.first_class_id)
    names = {label: labels[class_id] for label, class_id in ids.items() if label != labels[class_id]}
    for image in reading.images if names else ():
        for label in dict.fromkeys(image.labels):
            if label in names and class_key(label).casefold() == class_key(names[label]).casefold():
                findings.repaired("label_spelling", image.name, f"label {quoted(label)} read as {quoted(names[label])}")
    return labels, ids


def numbered(instances: Instances, ids: Mapping[Any, int]) -> Instances:
    """Two of a whole image's classes may have become one."""
    instances = instances.relabelled(ids)
    return Instances.of_classes(*sorted(set(instances.image_classes))) if instances.boxes is None else instances


def number_classes(counts: Counter[str], earlier: LabelMap, first_id: int) -> tuple[dict[int, str], dict[str, int]]:
    """Classes in `earlier` keep their ids, and new ones follow in the order of their names."""
    earlier = {class_id: name for class_id, name in earlier.items() if class_id >= first_id}
    namesakes = Counter(map(class_key, set(earlier.values())))

    def key_of(label: str) -> str:
        """A label map may have told `Cat` from `cat`."""
        return tidy_label(label) if namesakes[class_key(label)] > 1 else class_key(label)

    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        spellings[key_of(label)][tidy_label(label)] += count
    id_of_key = {key_of(name): class_id for class_id, name in earlier.items()}

    labels = {}
    new_names = []
    for key, uses in spellings.items():
        if key in id_of_key:
            class_id = id_of_key[key]
            labels[class_id] = tidy_label(earlier[class_id])
        else:
            # Of equally common spellings, the one in lower case wins.
            new_names.append(max(uses, key=lambda name: (uses[name], name)))
    next_id = max(earlier) + 1 if earlier else first_id
    for class_id, name in enumerate(sorted(new_names), next_id):
        labels[class_id] = name
        id_of_key[key_of(name)] = class_id
    return dict(sorted(labels.items())), {label: id_of_key[key_of(label)] for label in counts}


def _from_user_map(reading: Reading, user_map: UserMap, counts: Counter[str]) -> tuple[dict[int, str], dict[str, int]]:
    labels = _without_background(user_map, TASKS[reading.task].label_rules.first_class_id)
    items = [item for item in user_map.items if item.id in labels]
    # Names come last, so that they outrank display names.
    names = [(item.display_name, item.id) for item in items] + [(item.name, item.id) for item in items]
    exact = {tidy_label(name): class_id for name, class_id in names if name}
    similar: dict[str, set[int]] = defaultdict(set)
    for name, class_id in exact.items():
        similar[class_key(name).casefold()].add(class_id)

    ids = {}
    for label in counts:
        if tidy_label(label) in exact:
            ids[label] = exact[tidy_label(label)]
            continue
        matches = similar[class_key(label).casefold()]
        if not matches and reading.ids:  # records that hold numbers alone
            matches = {class_id for class_id in labels if label == str(class_id)}
        if len(matches) == 1:
            (ids[label],) = matches
    if missing := sorted(set(counts) - set(ids)):
        example = next(image for image in reading.images if missing[0] in image.labels)
        cause = f"the label map has no {listed_names(missing, 10)}, as used in {printable(example.origin)}"
        raise bad_input(user_map.where, cause, "Add an item for each, or correct the labels.")
    return labels, ids


def _without_background(user_map: UserMap, first_id: int) -> dict[int, str]:
    """Where classes start above 0, a label map may give that id to the background, but to nothing else."""
    labels = user_map.labels()
    if first_id > 0 and 0 in labels:
        name = labels.pop(0)
        if not _BACKGROUND.fullmatch(name):
            cause = f"{quoted(name)} has id 0, which detectors keep for the background"
            raise bad_input(user_map.where, cause, "Number the classes from 1.")
    return labels


def listed_names(names: list[str], most: int) -> str:
    """The first few class names, for a message."""
    listed = ", ".join(map(quoted, names[:most]))
    return f"{listed} and more" if len(names) > most else listed
