"""Text files that list the images of a split, such as ImageSets/Main/val.txt."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from shardline.core.errors import bad_input
from shardline.core.images import IMAGE_SUFFIXES
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Annotated, Findings, Unusable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import without_suffix
from shardline.dataset.files.split_names import last_split, split_named

_IN_IMAGE_SETS = re.compile(r"(?i)(^|/)imagesets/(main/)?[^/]+$")
_TRAINVAL = re.compile(r"(?i)trainval[^/_]*$")
_DARKNET_LIST = re.compile(r"(?m)^[ \t]*(train|valid)[ \t]*=[ \t]*(.*\S)")
_UP_TO_IMAGE_SUFFIX = re.compile(rf"(?i).*?({'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?=[\s,;\"'])")
_SAMPLE_LINES = 20
_MOST_NUMBERS = 8  # after a name without a suffix


def find_lists(files: DataFiles) -> dict[str, str]:
    """The split of each list: whole lists such as val.txt, or else VOC's per-class lists such as cat_val.txt."""
    texts = [name for name in files.ending_in(".txt", ".list", ".lst") if not files.index.has_namesake(name)]
    image_sets = [name for name in texts if _IN_IMAGE_SETS.search(name)]
    if not image_sets:
        return _outside_image_sets(files, texts)
    per_class = _per_class_lists(image_sets)
    whole_lists = _named_after_splits([name for name in image_sets if name not in per_class], strict=True)
    if whole_lists:
        return whole_lists
    return _named_after_splits(image_sets, strict=False) | per_class


def _outside_image_sets(files: DataFiles, texts: list[str]) -> dict[str, str]:
    """The lists that Darknet's .data file names, those called val.txt and the like, or else pets_val.txt."""
    if len(darknet := _named_by_darknet(files, texts)) > 1:
        return darknet
    strict = _named_after_splits(texts, strict=True)
    if set(strict.values()) - {"train"}:
        return strict
    loose = _named_after_splits(texts, strict=False)
    loose = {name: split for name, split in loose.items() if _lists_images(files, name)}
    has_both_sides = "train" in loose.values() and len(set(loose.values())) > 1
    return loose if has_both_sides else strict


def _named_by_darknet(files: DataFiles, texts: list[str]) -> dict[str, str]:
    by_file_name = {posixpath.basename(name): name for name in texts}
    for config in files.ending_in(".data"):
        lists = {}
        for key, path in _DARKNET_LIST.findall(files.head(config)):
            if name := by_file_name.get(re.split(r"[/\\]", path)[-1]):
                lists[name] = "train" if key == "train" else "eval"
        if lists:
            return lists
    return {}


def _lists_images(files: DataFiles, name: str) -> bool:
    lines = list(filter(None, map(str.strip, files.head(name).split("\n"))))[:_SAMPLE_LINES]
    return sum(files.index.has(_reference_in(files, line)) for line in lines) > len(lines) / 2


def _reference_in(files: DataFiles, line: str) -> str:
    """The image that a line starts with. A class, boxes or the annotation's path may follow."""
    if named := _UP_TO_IMAGE_SUFFIX.match(line):
        reference = named[0].strip("\"'")
        if files.index.has(reference):
            return reference
    if files.index.has(line):
        return line
    words = line.rsplit(maxsplit=_MOST_NUMBERS)
    while len(words) > 1 and re.fullmatch(r"-?\d+", words[-1]):
        line = line.removesuffix(words.pop()).rstrip()
        if files.index.has(line):
            break
    return line.strip("\"'")


def _named_after_splits(names: list[str], strict: bool) -> dict[str, str]:
    splits = {name: split_named(without_suffix(posixpath.basename(name)), strict) for name in names}
    return {name: split for name, split in splits.items() if split}


def _per_class_lists(names: list[str]) -> dict[str, str]:
    """VOC has a class called train, so only the last word of a per-class list counts."""
    lists = {}
    for name in names:
        _, underscore, last_word = without_suffix(name).rpartition("_")
        split = split_named(last_word, strict=True)
        if underscore and split:
            lists[name] = split
    return lists


def read_lists(files: DataFiles, lists: Mapping[str, str], findings: Findings) -> dict[str, set[str]]:
    """The images of each split. Those of trainval.txt go to train, unless they are listed for eval."""
    members: dict[str, set[str]] = defaultdict(set)
    eval_list = None
    for name, split in lists.items():
        if _TRAINVAL.search(name):
            split = "trainval"
        elif split == "eval":
            eval_list = name
        lines = files.whole_set_text(name, findings).split("\n")
        members[split] |= listed_images(files, name, lines, findings)
    if eval_list and members["train"] and not members["eval"] and not members.get("test"):
        raise bad_input(files.where(eval_list), "the list names none of the images", "Fill it in or delete it.")
    trainval = members.pop("trainval", set())
    members["train"] |= trainval - members["eval"]
    return members


def listed_images(files: DataFiles, origin: str, lines: Iterable[str], findings: Findings) -> set[str]:
    """The images that a list names, one at the start of each line."""
    found = set()
    unknown = []
    for line in filter(None, map(str.strip, lines)):
        reference = _reference_in(files, line)
        try:
            image = files.index.find(reference, origin)
        except Unusable:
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
    """Give the images their splits, if the lists hold any out, and say whether they do."""
    train = members.get("train", set())
    # Small YOLO sets name the same images for training and validation, which holds nothing out.
    distinct = {split: names for split, names in members.items() if split == "train" or (names and names != train)}
    held_out = [names for split, names in distinct.items() if split != "train"]
    if not any(image.name in names for names in held_out for image in images):
        return False
    if distinct.get("test") == distinct.get("eval"):
        distinct.pop("test", None)
    for image in images:
        splits = [split for split, names in distinct.items() if image.name in names]
        image.split = last_split(image.name, splits, "listed", findings)
    return True
