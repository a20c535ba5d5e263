"""Keep the data set's own split or make one, such that no held-out image was trained on."""

import hashlib
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from shardline.core.data.dataset import Example
from shardline.core.errors import bad_input
from shardline.core.text.strings import counted, printable, quoted
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.duplicates import Lookalikes
from shardline.store.names import KeptSplits

EVAL_SHARE = 0.2
_SHORT_CHAIN = 10
_MADE = "80/20 by"


def is_made_here(origin: str) -> bool:
    return origin.startswith(_MADE)


@dataclass
class Splitter:
    data: str
    examples: list[Example]  # `split` is the data's own, or empty
    unchecked: Collection[str]
    lookalikes: Lookalikes
    group_by: str | None
    findings: Findings
    kept: KeptSplits | None = None

    def split(self, own_origin: str) -> tuple[list[str], str]:
        """The split of each example, empty for one that is left out, and where the split came from."""
        groups = self._groups() if self.group_by else None
        named = {example.split for example in self.examples}
        if not named & {"eval", "test"} or len(named) == 1:
            splits, origin = self._make(groups), f"{_MADE} {'data.group_by' if groups else 'content hash'}"
        elif groups and _straddle(groups, [example.split for example in self.examples]):
            splits, origin = self._make(groups), f"{_MADE} data.group_by, since {own_origin} divided a group"
        else:
            splits, origin = self._keep(named), own_origin + ("" if "eval" in named else ", with test as eval")
        for side in ("train", "eval"):
            if not any(split == side and e.class_ids for e, split in zip(self.examples, splits, strict=True)):
                cause = f"the {side} split ({printable(origin)}) has no usable labelled image"
                raise bad_input(self.data, cause, "Label more images, or move some into that split.")
        return splits, printable(origin)

    def _keep(self, named: set[str]) -> list[str]:
        renamed = {"test": "test" if "eval" in named else "eval", "": "" if "train" in named else "train"}
        splits = []
        for example in self.examples:
            split = renamed.get(example.split, example.split)
            if not split:
                self.findings.leave_out("in_no_split", example.name, "is in none of the data set's splits")
            elif split != "train" and example.name in self.unchecked:
                message = f"nobody has checked its pre-labels, so it is left out of {split}; save it in LabelImg"
                self.findings.leave_out("unchecked_prelabels", example.name, message)
                split = ""
            splits.append(split)
        return splits

    def _make(self, groups: list[str] | None) -> list[str]:
        units = self._units(groups)
        train_only = {unit for unit, e in zip(units, self.examples, strict=True) if e.name in self.unchecked}
        held_out = {unit for unit in set(units) - train_only if _position(unit) < EVAL_SHARE}
        if self.kept and self.kept.by_md5 and (splits := self._as_before(self.kept, units, held_out, train_only)):
            return splits
        # A handful of images may all fall on one side. The one nearest to the border then crosses it.
        labelled = sorted({u for u, e in zip(units, self.examples, strict=True) if e.class_ids}, key=_position)
        if len(labelled) < 2:
            what = "group" if groups else "distinct labelled image"
            fix = "Label more images" + (", or change data.group_by." if groups else ".")
            raise bad_input(self.data, f"one {what} cannot be split into train and eval", fix)
        if held_out.isdisjoint(labelled):
            held_out.update([unit for unit in labelled if unit not in train_only][:1])
        elif held_out.issuperset(labelled):
            held_out.remove(labelled[-1])
        return ["eval" if unit in held_out else "train" for unit in units]

    def _as_before(self, kept: KeptSplits, units: list[str], held_out: set[str], train_only: set[str]) -> list[str]:
        """Known pictures stay, and new ones join their copies and groups. Empty if that leaves a side unlabelled."""
        pictures, files = defaultdict(set), defaultdict(set)
        for unit, example in zip(units, self.examples, strict=True):
            if example.md5 in kept.by_md5:
                pictures[unit].add(kept.by_md5[example.md5])
            elif example.name in kept.by_file:
                files[unit].add(kept.by_file[example.name])

        def side(unit: str, example: Example) -> str:
            known = pictures.get(unit) or files.get(unit) or {"eval" if unit in held_out else "train"}
            joined = "train" if "train" in known or unit in train_only else "eval"
            return "train" if example.name in self.unchecked else kept.by_md5.get(example.md5, joined)

        splits = list(map(side, units, self.examples))
        labelled = {split for split, example in zip(splits, self.examples, strict=True) if example.class_ids}
        return splits if len(labelled) == 2 else []

    def _units(self, groups: list[str] | None) -> list[str]:
        """For each example, the key of all that must stay on its side: its group and its copies."""
        clusters = self.lookalikes.clusters()
        sizes = Counter(clusters)
        # A still camera chains most frames together. Such a chain is divided after all, and reported as leakage.
        longest = min(max(_SHORT_CHAIN, len(clusters) * EVAL_SHARE), len(clusters) - 1)
        parents: dict[str, str] = {}

        def root(key: str) -> str:
            while (parent := parents.get(key, key)) != key:
                parents[key] = parents.get(parent, parent)
                key = parent
            return key

        keys, first = groups or [example.md5 for example in self.examples], dict[object, str]()
        for key, cluster, example in zip(keys, clusters, self.examples, strict=True):
            # Groups are joined by exact copies only: all videos of one room have frames that look alike.
            near = not groups and sizes[cluster] <= longest
            low, high = sorted((root(key), root(first.setdefault(cluster if near else example.md5, key))))
            parents[high] = low
        return [root(key) for key in keys]

    def _groups(self) -> list[str]:
        if self.group_by == "folder":
            groups = [posixpath.dirname(example.name) for example in self.examples]
            classes = {example.label for example in self.examples}
            if None not in classes and len(set(groups)) == len(classes):
                fix = "Give a regular expression that finds the video or person in each file name."
                raise bad_input("data.group_by", "each folder is a class, so whole classes would be held out", fix)
            return groups
        pattern = re.compile(self.group_by or "")
        matches = [pattern.search(e.name.rpartition("/")[2]) or pattern.search(e.name) for e in self.examples]
        if not any(matches):
            cause = f"{quoted(self.group_by)} matches no image, such as {quoted(self.examples[0].name)}"
            raise bad_input("data.group_by", cause, "Give `folder`, or a regular expression such as '^(.+)_\\d+'.")
        if unmatched := [example.name for example, match in zip(self.examples, matches, strict=True) if not match]:
            message = f"data.group_by does not match {counted(len(unmatched), 'image')}; each is a group of its own"
            self.findings.warn("in_no_group", unmatched[0], message)
        return [
            "/".join(filter(None, match.groups())) or match[0] if match else example.md5
            for example, match in zip(self.examples, matches, strict=True)
        ]


def _position(key: str) -> float:
    return int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:8]) / 2**64


def _straddle(groups: list[str], splits: list[str]) -> bool:
    sides = defaultdict(set)
    for group, split in zip(groups, splits, strict=True):
        sides[group].add(split)
    return any(len(found - {""}) > 1 for found in sides.values())
