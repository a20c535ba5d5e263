"""Keep the data set's own split or make one, such that no held-out scene was trained on."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from shardline.core.data.dataset import Example
from shardline.core.errors import bad_input
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import printable
from shardline.dataset.annotations import Findings
from shardline.dataset.formats.common.prelabel_marks import HOW_TO_CHECK
from shardline.dataset.splits.scenes import Scenes
from shardline.dataset.splits.sides import Unit, ordered_units, settled_sides, stratified_sides
from shardline.store.names import KeptSplits

HELD_OUT = ("eval", "test")


@dataclass(frozen=True)
class Division:
    splits: list[str]  # one for each example; empty for one that is left out
    origin: str  # where the split came from, for people
    made_here: bool  # false where the data's own split was kept
    partly_own: bool = False  # made for some of several DATA, while others kept their own


@dataclass
class Splitter:
    data: str
    examples: list[Example]  # `split` is the data's own, or empty
    scenes: Scenes
    settings: DataSettings
    findings: Findings
    kept: KeptSplits | None = None  # the sides that earlier runs gave

    def split(self, own_origin: str) -> Division:
        """Divide the examples. `own_origin` says where the data's own split, if any, was found."""
        division = self._divide(own_origin)
        self._leave_out_prelabels(division.splits)
        labelled = self._labelled_splits(division.splits)
        for split in ("train", "eval"):
            if split not in labelled:
                cause = f"the {split} split ({division.origin}) has no usable labelled image"
                raise bad_input(self.data, cause, "Label more images, or move some into that split.")
        return division

    def _leave_out_prelabels(self, splits: list[str]) -> None:
        """Pre-labels are never scored, and do not train where that would give a held-out image away."""
        groups = self.scenes.groups or [example.md5 for example in self.examples]
        checked = [image for image, example in enumerate(self.examples) if not example.unchecked]
        held_out_groups = {groups[image] for image in checked if splits[image] in HELD_OUT}
        checked_md5s = {self.examples[image].md5 for image in checked}
        for image, example in enumerate(self.examples):
            if not example.unchecked or not splits[image]:
                continue
            if example.md5 in checked_md5s:
                reason = "a copy of it has a person's labels"
            elif splits[image] in HELD_OUT or example.split in HELD_OUT or groups[image] in held_out_groups:
                reason = "its split, scene or group is held out"
            else:
                continue
            message = f"nobody has checked its pre-labels, and {reason}"
            self.findings.leave_out("unchecked_prelabels", example.name, message)
            splits[image] = ""

    def _divide(self, own_origin: str) -> Division:
        own_origin = printable(own_origin)
        named = named_splits(self.examples)
        holds_some_out = len(named) > 1 and ("eval" in named or "test" in named)
        if not holds_some_out:
            return Division(self._make(), self._made_origin(), made_here=True)
        if self._divides_a_group([example.split for example in self.examples]):
            origin = f"{self._made_origin()}, since {own_origin} divided a group"
            return Division(self._make(), origin, made_here=True)
        origin = own_origin if "eval" in named else f"{own_origin}, with test as eval"
        return Division(self._keep(named), origin, made_here=False)

    def _made_origin(self) -> str:
        held_out_shares = self.settings.held_out_shares.values()
        ratio = "/".join(f"{100 * share:g}" for share in (1 - sum(held_out_shares), *held_out_shares))
        basis = "data.group_by" if self.scenes.groups else "content hash"
        return f"{ratio} by {basis}"

    def _labelled_splits(self, splits: list[str]) -> set[str]:
        """Those with labels to learn from or to score on."""
        pairs = zip(splits, self.examples, strict=True)
        return {split for split, example in pairs if example.class_ids and (split == "train" or not example.unchecked)}

    def _divides_a_group(self, splits: list[str]) -> bool:
        if not self.scenes.groups:
            return False
        sides = defaultdict(set)
        for group, split, example in zip(self.scenes.groups, splits, self.examples, strict=True):
            if split and not example.unchecked:
                sides[group].add(split)
        return any(len(found) > 1 for found in sides.values())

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
            splits.append(split)
        return splits

    def _make(self) -> list[str]:
        units = self._units(self.scenes.units(self.examples, self.settings.eval_share))
        if self.kept and self.kept.by_md5:
            splits = self._sides(units, self.kept)
            if self._labelled_splits(splits) >= {"train", "eval"}:  # otherwise the split is made afresh
                return splits
        splits = self._sides(units)
        if "eval" not in self._labelled_splits(splits):  # too few images, then, for even small scenes to stay whole
            units = self._units(self.scenes.parts(self.examples, set(self.scenes.numbers), self.settings.eval_share))
            splits = self._sides(units)
        if "eval" not in self._labelled_splits(splits):
            for image in self._unit_to_give_up(units):
                splits[image] = "eval"
        return splits

    def _units(self, numbers: list[int]) -> list[Unit]:
        return ordered_units(self.examples, numbers, self.scenes.groups or [example.md5 for example in self.examples])

    def _sides(self, units: list[Unit], kept: KeptSplits | None = None) -> list[str]:
        settled = settled_sides(self.examples, units, kept)
        return stratified_sides(self.examples, units, settled, self.settings.held_out_shares)

    def _unit_to_give_up(self, units: list[Unit]) -> Unit:
        """Where each unit has a class that no other has, a score needs the one that costs train the fewest labels."""
        labelled = [unit for unit in units if self._class_counts(unit)]
        if len(labelled) < 2 and any(example.unchecked for example in self.examples):
            cause = "nearly all of its labels are pre-labels that nobody has checked, so no score is possible"
            raise bad_input(self.data, cause, HOW_TO_CHECK)
        if len(labelled) < 2:
            what = "group" if self.scenes.groups else "distinct labelled image"
            fix = "Label more images, or change data.group_by." if self.scenes.groups else "Label more images."
            raise bad_input(self.data, f"one {what} cannot be split into train and eval", fix)
        totals = self._class_counts([image for unit in labelled for image in unit])
        if self.scenes.groups and sum(len(self._class_counts(unit)) for unit in labelled) == len(totals):
            fix = "Record each class in more than one group, or change data.group_by."
            raise bad_input(self.data, "each class is in one group only, so whole classes would be held out", fix)

        def labels_lost(unit: Unit) -> int:
            return sum(count for class_id, count in self._class_counts(unit).items() if count == totals[class_id])

        return min(labelled, key=labels_lost)

    def _class_counts(self, unit: Unit) -> Counter[int]:
        examples = (self.examples[image] for image in unit)
        return Counter(class_id for example in examples if not example.unchecked for class_id in example.class_ids)


def named_splits(examples: list[Example]) -> set[str]:
    """The data's own splits, with "" for images in none. Pre-labels alone can make up only a train split."""
    return {example.split for example in examples if example.split == "train" or not example.unchecked}
