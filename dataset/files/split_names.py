"""The split that a folder or file is named after."""

import posixpath
import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from shardline.core.data.dataset import SPLITS
from shardline.dataset.annotations import Findings

_WORDS = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "eval",
    "valid": "eval",
    "validate": "eval",
    "validation": "eval",
    "eval": "eval",
    "evaluation": "eval",
    "minival": "eval",
    "dev": "eval",
    "holdout": "eval",
    "test": "test",
    "testing": "test",
    "训练集": "train",
    "验证集": "eval",
    "测试集": "test",
}
_FILLER = r"split|set|data|dataset|images?|imgs?|labels?|annotations?|records?|instances|obj|list"
_JOINED = re.compile(rf"({'|'.join(_WORDS)})(?:{_FILLER})?")


@lru_cache(maxsize=4096)
def split_named(name: str, strict: bool = False) -> str | None:
    """`strict` takes `train2017` and `test_images`, but not `test_tube` or `seg_train`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # trainImages is two words
    words = re.findall(r"[^\W\d_]+", spaced.lower())
    matches = [_JOINED.fullmatch(word) for word in words]
    if strict and not all(match or re.fullmatch(_FILLER, word) for word, match in zip(words, matches, strict=True)):
        return None
    splits = {_WORDS[match[1]] for match in matches if match}
    if splits == {"train", "eval"}:  # train_val
        return "train"
    if splits == {"test", "eval"} and "dev" in words:  # COCO's test-dev
        return "test"
    return splits.pop() if len(splits) == 1 else None


def deepest_split(parts: Sequence[str], strict: bool) -> str | None:
    """The split of the last of a path's parts that names one."""
    for part in reversed(parts):
        if split := split_named(part, strict):
            return split
    return None


def last_split(image: str, splits: Collection[str | None], who: str, findings: Findings) -> str | None:
    """An image that is in several splits stays in the last of train, eval and test. `who` starts the finding."""
    named = [split for split in SPLITS if split in splits]
    if len(named) > 1:
        findings.repaired("in_two_splits", image, f"{who} in {' and '.join(named)}; kept in {named[-1]}")
    return named[-1] if named else None


def splits_of_paths(paths: Collection[str]) -> dict[str, str | None]:
    """The split that each path names. Wrapper folders, which all paths share, do not count."""
    shared = len(posixpath.commonprefix([path.split("/") for path in paths]))
    found: dict[str, str | None] = {}
    for strict in (False, True):
        for path in paths:
            found[path] = deepest_split(path.split("/")[shared:], strict)
        # A loose name counts only beside its counterpart.
        if "train" in found.values() and {"eval", "test"} & set(found.values()):
            break
    return found


def with_siblings(found: Collection[str], names: Collection[str]) -> list[str]:
    """`found`, and those of `names` that differ from one only in the split: a damaged test.csv beside train.csv."""
    words = re.compile("|".join(sorted(_WORDS, key=len, reverse=True)))
    shapes = {words.sub("*", name.lower()) for name in found}
    return [name for name in names if words.sub("*", name.lower()) in shapes]


def splits_of_files(names: Collection[str]) -> dict[str, str | None]:
    """The split of each annotation or record file, from its folders or its own name."""
    stems = {name: name.rpartition(".")[0] or name for name in names}
    splits = splits_of_paths(set(stems.values()))
    loose = {name: split_named(posixpath.basename(stem)) for name, stem in stems.items()}
    return {name: splits[stem] or loose[name] for name, stem in stems.items()}
