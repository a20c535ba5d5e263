"""Keep the data set's own split or make one, such that no held-out image was trained on.

A split is made of units: sets of images that must stay together. The hash of a unit's key decides its side.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from shardline.core.data.dataset import Example
from shardline.core.errors import bad_input
from shardline.core.text.display import printable
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.splits.groups import find_groups, units_of_copies, units_of_groups
from shardline.store.names import KeptSplits

EVAL_SHARE = 0.2


@dataclass(frozen=True)
class Division:
    splits: list[str]  # one for each example; empty for one that is left out
    origin: str  # where the split came from, for people
    made_here: bool  # false where the data's own split was kept


@dataclass
class Splitter:
    data: str
    examples: list[Example]  # `split` is the data's own, or empty
    unchecked: Collection[str]  # examples with pre-labels, which are never held out
    near_copies: NearCopies
    group_by: str | None
    findings: Findings
    kept: KeptSplits | None = None  # the sides that earlier runs gave

    def split(self, own_origin: str) -> Division:
        """Divide the examples. `own_origin` says where the data's own split, if any, was found."""
        division = self._divide(own_origin)
        labelled = self._labelled_splits(division.splits)
        for split in ("train", "eval"):
            if split not in labelled:
                cause = f"the {split} split ({division.origin}) has no usable labelled image"
                raise bad_input(self.data, cause, "Label more images, or move some into that split.")
        return division

    def _divide(self, own_origin: str) -> Division:
        own_origin = printable(own_origin)
        groups = find_groups(self.examples, self.group_by, self.findings) if self.group_by else None
        own_splits = [example.split for example in self.examples]
        named = set(own_splits)
        holds_some_out = len(named) > 1 and ("eval" in named or "test" in named)
        if not holds_some_out:
            basis = "data.group_by" if groups else "content hash"
            return Division(self._make(groups), f"80/20 by {basis}", made_here=True)
        if groups and _divides_a_group(own_splits, groups):
            origin = f"80/20 by data.group_by, since {own_origin} divided a group"
            return Division(self._make(groups), origin, made_here=True)
        origin = own_origin if "eval" in named else f"{own_origin}, with test as eval"
        return Division(self._keep(named), origin, made_here=False)

    def _labelled_splits(self, splits: list[str]) -> set[str]:
        return {split for split, example in zip(splits, self.examples, strict=True) if example.class_ids}

    def _keep(self, named: set[str]) -> list[str]:
        """The data's own split. Test stands in for a missing eval, and the images in no split for a missing train."""
        renamed = {}
        if "eval" not in named:
            renamed["test"] = "eval"
        if "train" not in named:
            renamed[""] = "train"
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
        if groups:
            units = units_of_groups(self.examples, groups)
        else:
            units = units_of_copies(self.examples, self.near_copies.clusters(), EVAL_SHARE)
        train_only = set()
        labelled = set()
        for unit, example in zip(units, self.examples, strict=True):
            if example.name in self.unchecked:
                train_only.add(unit)
            if example.class_ids:
                labelled.add(unit)
        held_out = {unit for unit in set(units) - train_only if _position(unit) < EVAL_SHARE}

        if self.kept and self.kept.by_md5:
            splits = self._as_before(self.kept, units, held_out, train_only)
            if len(self._labelled_splits(splits)) == 2:  # otherwise the split is made afresh
                return splits
        if len(labelled) < 2:
            what = "group" if groups else "distinct labelled image"
            fix = "Label more images, or change data.group_by." if groups else "Label more images."
            raise bad_input(self.data, f"one {what} cannot be split into train and eval", fix)
        held_out = _with_both_sides_labelled(held_out, labelled, train_only)
        return ["eval" if unit in held_out else "train" for unit in units]

    def _as_before(self, kept: KeptSplits, units: list[str], held_out: set[str], train_only: set[str]) -> list[str]:
        """Known images stay on their side, and new ones join their copies and groups."""
        sides_by_content = defaultdict(set)
        sides_by_name = defaultdict(set)
        for unit, example in zip(units, self.examples, strict=True):
            if example.md5 in kept.by_md5:
                sides_by_content[unit].add(kept.by_md5[example.md5])
            elif example.name in kept.by_file:
                sides_by_name[unit].add(kept.by_file[example.name])

        def side(unit: str, example: Example) -> str:
            if example.name in self.unchecked:
                return "train"
            if example.md5 in kept.by_md5:
                return kept.by_md5[example.md5]
            if unit in train_only:
                return "train"
            if earlier_sides := sides_by_content.get(unit) or sides_by_name.get(unit):
                return "train" if "train" in earlier_sides else "eval"
            return "eval" if unit in held_out else "train"

        return list(map(side, units, self.examples))


def _position(unit: str) -> float:
    """A number in 0–1 that depends on the unit's key alone."""
    digest = hashlib.sha256(unit.encode(errors="replace")).digest()
    return int.from_bytes(digest[:8]) / 2**64


def _with_both_sides_labelled(held_out: set[str], labelled: set[str], train_only: set[str]) -> set[str]:
    """A handful of units may all fall on one side. The one nearest to the border then crosses it."""
    movable = labelled - train_only
    if held_out.isdisjoint(labelled) and movable:
        return held_out | {min(movable, key=_position)}
    if held_out.issuperset(labelled):
        return held_out - {max(labelled, key=_position)}
    return held_out


def _divides_a_group(splits: list[str], groups: list[str]) -> bool:
    sides = defaultdict(set)
    for group, split in zip(groups, splits, strict=True):
        if split:
            sides[group].add(split)
    return any(len(found) > 1 for found in sides.values())
