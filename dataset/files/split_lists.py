"""Text files that list the images of a split, such as ImageSets/Main/val.txt."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from shardline.core.data.dataset import SPLITS
from shardline.core.errors import bad_input
from shardline.core.text.strings import counted, quoted
from shardline.dataset.annotations import Annotated, Findings, Untrusted
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named


def find_lists(files: DataFiles) -> dict[str, str]:
    """Whole lists such as val.txt where there are any, or else VOC's per-class lists such as cat_val.txt."""
    texts = [name for name in files.ending_in(".txt") if not files.index.has(name[:-4])]
    in_sets = [name for name in texts if re.search(r"(?i)(^|/)imagesets/(main/)?[^/]+$", name)]
    for strict in (True, False) if in_sets else (True,):
        named = {name: split_named(posixpath.basename(name)[:-4], strict) for name in in_sets or texts}
        # VOC has a class called train, so only the last word of a per-class list counts.
        per_class = {name: split_named(name[:-4].rpartition("_")[2], True) for name in in_sets if "_" in name}
        found = {name: split for name, split in named.items() if split and not (strict and per_class.get(name))}
        if not strict:
            found |= {name: split for name, split in per_class.items() if split}
        if found:
            return found
    return {}


def read_lists(files: DataFiles, lists: Mapping[str, str], findings: Findings) -> dict[str, set[str]]:
    members: dict[str, set[str]] = defaultdict(set)
    empty = {}
    for name, split in lists.items():
        lines = files.whole_set_text(name, findings).split("\n")
        split = "trainval" if re.search(r"(?i)trainval[^/_]*$", name) else split
        members[split] |= listed_images(files, name, lines, findings)
        empty[split] = name
    for split, name in empty.items():
        if split == "eval" and members["train"] and not members[split] and not members.get("test"):
            raise bad_input(files.where(name), "the list names none of the images", "Fill it in or delete it.")
    both = members.pop("trainval", set())
    members["train"] |= both - members["eval"]
    return members


def listed_images(files: DataFiles, origin: str, lines: Iterable[str], findings: Findings) -> set[str]:
    """The images that a list names, one on each line, perhaps followed by VOC's 1, 0 or -1."""
    found, unknown = set(), []
    for line in filter(None, map(str.strip, lines)):
        reference = line if files.index.has(line) else re.sub(r"\s+-?\d+$", "", line).strip("\"'")
        try:
            image = files.index.find(reference, origin)
        except Untrusted:
            image = None
        if image:
            found.add(image)
        else:
            unknown.append(reference)
    if unknown:
        message = f"{counted(len(unknown), 'line')} with no matching image, such as {quoted(unknown[0])}"
        findings.warn("listed_but_absent", origin, message)
    return found


def apply_lists(images: list[Annotated], members: Mapping[str, set[str]], findings: Findings) -> bool:
    """Whether the lists hold anything out. An image in two of them stays in the later split only."""
    train = members.get("train", set())
    # Small YOLO sets name the same images for training and validation, which holds nothing out.
    distinct = {split: names for split, names in members.items() if split == "train" or (names and names != train)}
    if not any(image.name in names for split, names in distinct.items() if split != "train" for image in images):
        return False
    if distinct.get("test") == distinct.get("eval"):
        distinct.pop("test", None)
    for image in images:
        splits = [split for split in SPLITS if image.name in distinct.get(split, ())]
        image.split = splits[-1] if splits else None
        if len(splits) > 1:
            findings.repaired("in_two_splits", image.name, f"listed in {' and '.join(splits)}; kept in {splits[-1]}")
    return True
