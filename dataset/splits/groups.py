"""Which images must stay on one side of a split: those of one group, and copies of each other."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from shardline.core.data.dataset import Example
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings

_SHORT_CHAIN = 10


def find_groups(examples: list[Example], group_by: str, findings: Findings) -> list[str]:
    """The group of each example, such as its video or its person, as data.group_by finds it."""
    if group_by == "folder":
        return _groups_by_folder(examples)
    return _groups_by_pattern(examples, group_by, findings)


def _groups_by_folder(examples: list[Example]) -> list[str]:
    groups = [posixpath.dirname(example.name) for example in examples]
    classes = {example.label for example in examples}
    if None not in classes and len(set(groups)) == len(classes):
        fix = "Give a regular expression that finds the video or person in each file name."
        raise bad_input("data.group_by", "each folder is a class, so whole classes would be held out", fix)
    return groups


def _groups_by_pattern(examples: list[Example], group_by: str, findings: Findings) -> list[str]:
    pattern = re.compile(group_by)
    groups = []
    unmatched = []
    for example in examples:
        match = pattern.search(posixpath.basename(example.name)) or pattern.search(example.name)
        if match:
            captured = "/".join(filter(None, match.groups()))
            groups.append(captured or match[0])
        else:
            groups.append(example.md5)
            unmatched.append(example.name)
    if len(unmatched) == len(examples):
        cause = f"{quoted(group_by)} matches no image, such as {quoted(unmatched[0])}"
        raise bad_input("data.group_by", cause, "Give `folder`, or a regular expression such as '^(.+)_\\d+'.")
    if unmatched:
        message = f"data.group_by does not match {counted(len(unmatched), 'image')}; each is a group of its own"
        findings.warn("in_no_group", unmatched[0], message)
    return groups


def units_of_groups(examples: list[Example], groups: list[str]) -> list[str]:
    """The unit of each example: a key that it shares with its group, and with any group that has an exact copy.

    Near copies do not join groups, since all videos of one room have frames that look alike.
    """
    return _join(groups, [example.md5 for example in examples])


def units_of_copies(examples: list[Example], clusters: list[int], eval_share: float) -> list[str]:
    """The unit of each example: a key that it shares with its copies and near copies."""
    sizes = Counter(clusters)
    # A still camera chains most frames together. Such a chain is divided after all, and reported as leakage.
    longest = min(max(_SHORT_CHAIN, len(clusters) * eval_share), len(clusters) - 1)
    links: list[object] = []
    for example, cluster in zip(examples, clusters, strict=True):
        links.append(cluster if sizes[cluster] <= longest else example.md5)
    return _join([example.md5 for example in examples], links)


def _join(keys: list[str], links: Sequence[object]) -> list[str]:
    """Replace each key by the least one that equal links connect it to, directly or through others (union-find)."""
    parents: dict[str, str] = {}

    def root(key: str) -> str:
        while parents.get(key, key) != key:
            parent = parents[key]
            parents[key] = parents.get(parent, parent)
            key = parent
        return key

    first_keys: dict[object, str] = {}
    for key, link in zip(keys, links, strict=True):
        first_key = first_keys.setdefault(link, key)
        low, high = sorted((root(key), root(first_key)))
        parents[high] = low
    return [root(key) for key in keys]
