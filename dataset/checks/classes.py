"""From the labels as typed to classes with ids."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from shardline.core.data.label_map import LabelItem, LabelMap, parse_label_map
from shardline.core.errors import bad_input
from shardline.core.text.strings import printable, quoted
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, Reading
from shardline.dataset.files.data_files import DataFiles

_BACKGROUND = re.compile(r"(?i)_*(background|bg|none_of_the_above|unlabell?ed)_*")


@dataclass(frozen=True)
class UserMap:
    where: str
    items: list[LabelItem]

    def labels(self) -> dict[int, str]:
        """Display names, such as `person` for `/m/01g317`, wherever they tell the classes apart."""
        shown = Counter(item.display_name for item in self.items)
        return {
            item.id: _tidy(item.display_name if item.display_name and shown[item.display_name] == 1 else item.name)
            for item in self.items
        }


def find_label_map(files: DataFiles, findings: Findings) -> UserMap | None:
    """`data.label_map`, or else the one lying in the data."""
    if files.settings.label_map:
        names = [files.locate(files.settings.label_map, "data.label_map")]
        if names[0] not in files.sizes:
            raise bad_input(files.settings.label_map, "this is a folder", "Set data.label_map to a .pbtxt file.")
    else:
        names = [
            name
            for name in files.ending_in(".pbtxt", ".pbtxt.txt")
            if re.search(r"(?i)label_?-?map[^/]*$", name) or re.search(r"(?m)^\s*item\s*:?\s*[{<]", files.head(name))
        ]
    maps = [
        UserMap(
            where := files.where(name),
            parse_label_map(files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES), where),
        )
        for name in names
    ]
    for other in maps[1:]:
        if other.labels() != maps[0].labels():
            cause = f"this label map disagrees with {other.where}"
            raise bad_input(maps[0].where, cause, "Choose one with --set data.label_map=FILE.")
    return maps[0] if maps else None


@lru_cache(maxsize=4096)
def _tidy(label: str) -> str:
    return printable(" ".join(re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", label)).split()))


@lru_cache(maxsize=4096)
def _key(label: str) -> str:
    """The same for labels that differ only in case, width or spaces. In an alphabet, though, `a` is not `A`."""
    tidy = _tidy(label)
    return tidy if len(tidy) == 1 else unicodedata.normalize("NFKC", tidy).replace(" ", "").casefold()


def _labels_of(image: Annotated) -> Iterator[str]:
    yield from (box.label for box in image.boxes) if image.label is None else [image.label]


def assign_ids(
    reading: Reading, user_map: UserMap | None, known: LabelMap | None, findings: Findings
) -> tuple[dict[int, str], dict[str, int]]:
    """The label map, and the id of every label as typed."""
    counts = Counter(label for image in reading.images for label in _labels_of(image))
    if user_map:
        labels, ids = _from_user_map(reading, user_map, counts)
    else:
        labels, ids = _numbered(counts, known or reading.ids, first=int(reading.task == "detection"))
    for image in reading.images:
        for label in dict.fromkeys(_labels_of(image)):
            name = labels[ids[label]]
            if label != name and _key(label).casefold() == _key(name).casefold():
                findings.repaired("label_spelling", image.name, f"label {quoted(label)} read as {quoted(name)}")
    return labels, ids


def _numbered(counts: Counter[str], earlier: LabelMap, first: int) -> tuple[dict[int, str], dict[str, int]]:
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        spellings[_key(label)][_tidy(label)] += count
    earlier = {class_id: name for class_id, name in earlier.items() if class_id >= first}
    ids = {_key(name): class_id for class_id, name in earlier.items()}
    labels = {ids[key]: _tidy(earlier[ids[key]]) for key in spellings if key in ids}
    # The commonest spelling wins, and of equally common ones the one in lower case.
    new = [max(used, key=lambda name: (used[name], name)) for key, used in spellings.items() if key not in ids]
    for class_id, name in enumerate(sorted(new), max(earlier, default=first - 1) + 1):
        labels[class_id], ids[_key(name)] = name, class_id
    return dict(sorted(labels.items())), {label: ids[_key(label)] for label in counts}


def _from_user_map(reading: Reading, user_map: UserMap, counts: Counter[str]) -> tuple[dict[int, str], dict[str, int]]:
    labels = user_map.labels()
    if reading.task == "detection" and 0 in labels and not _BACKGROUND.fullmatch(name := labels.pop(0)):
        cause = f"{quoted(name)} has id 0, which detectors keep for the background"
        raise bad_input(user_map.where, cause, "Number the classes from 1.")
    items = [item for item in user_map.items if item.id in labels]
    names = [(item.display_name, item.id) for item in items] + [(item.name, item.id) for item in items]
    exact = {_tidy(name): class_id for name, class_id in names if name}
    similar: dict[str, set[int]] = defaultdict(set)
    for name, class_id in exact.items():
        similar[_key(name).casefold()].add(class_id)
    ids = {}
    for label in counts:
        matches = {exact[_tidy(label)]} if _tidy(label) in exact else similar[_key(label).casefold()]
        if not matches and reading.ids:  # records that hold numbers alone
            matches = {class_id for class_id in labels if label == str(class_id)}
        if len(matches) == 1:
            ids[label] = min(matches)
    if missing := sorted(set(counts) - set(ids)):
        user = next(image for image in reading.images if missing[0] in _labels_of(image))
        listed = ", ".join(map(quoted, missing[:10])) + (" and more" if len(missing) > 10 else "")
        cause = f"the label map has no {listed}, as used in {printable(user.origin)}"
        raise bad_input(user_map.where, cause, "Add an item for each, or correct the labels.")
    return labels, ids
