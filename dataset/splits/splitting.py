"""Keep the data set's own split or make one, such that no held-out scene was trained on.

Of several DATA, each keeps its own split, and those that have none are divided together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from shardline.core.data.dataset import SPLITS, Example, count_classes
from shardline.core.errors import bad_input
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import printable
from shardline.dataset.annotations import Findings
from shardline.dataset.formats.common.prelabel_marks import HOW_TO_CHECK
from shardline.dataset.splits.scenes import Scenes
from shardline.dataset.splits.sides import Unit, ordered_units, settled_sides, stratified_sides
from shardline.store.names import KeptSplits

HELD_OUT = ("eval", "test")


class Part(NamedTuple):
    """One DATA among the examples."""

    name: str
    images: range  # their positions
    split_origin: str  # of its own split, if it has one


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
    parts: list[Part]
    scenes: Scenes
    settings: DataSettings
    findings: Findings
    kept: KeptSplits | None = None  # the sides that earlier runs gave

    @cached_property
    def _groups(self) -> list[str]:
        """Without data.group_by, an image's group is that of its copies."""
        return self.scenes.groups or [example.md5 for example in self.examples]

    def split(self) -> Division:
        division = self._divide()
        self._leave_out_prelabels(division.splits)
        labelled = self._labelled_splits(division.splits)
        for split in ("train", "eval"):
            if split not in labelled:
                cause = f"the {split} split ({division.origin}) has no usable labelled image"
                raise bad_input(self.data, cause, "Label more images, or move some into that split.")
        return division

    def _leave_out_prelabels(self, splits: list[str]) -> None:
        """Pre-labels are never scored, and do not train where that would give a held-out image away."""
        groups = self._groups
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
            elif not len(example.instances):  # on a hard image, that would teach the model its own oversight
                reason = "the model found nothing in it"
            else:
                continue
            message = f"nobody has checked its pre-labels, and {reason}"
            kind = "unchecked_prelabels" if len(example.instances) else "unlabelled"
            self.findings.leave_out(kind, example.name, message)
            splits[image] = ""

    def _divide(self) -> Division:
        keeping = self._parts_with_own_split()
        if not keeping:
            return Division(self._make(), self._made_origin(), made_here=True)
        is_alone = len(self.parts) == 1
        if self._divides_a_group(keeping):
            own = printable(self.parts[0].split_origin) if is_alone else "the data's own splits"
            return Division(self._make(), f"{self._made_origin()}, since {own} divided a group", made_here=True)

        splits = [""] * len(self.examples)
        origins = dict.fromkeys(self.parts, self._made_origin())
        rest = [image for part in self.parts if part not in keeping for image in part.images]
        has_eval = rest or any(example.split == "eval" for example in self.examples)
        for part, named in keeping.items():
            if len(named) == 1:  # the other DATA supply the splits that it lacks
                named |= {"train", "eval"} if has_eval or named == {"train"} else {"train"}
            splits[part.images.start : part.images.stop] = self._keep(part, named)
            origins[part] = part.split_origin if "eval" in named else f"{part.split_origin}, with test as eval"
        if rest:
            for image, split in zip(rest, self._make_beside(rest, splits), strict=True):
                splits[image] = split
        origin = "; ".join(origin if is_alone else f"{part.name}: {origin}" for part, origin in origins.items())
        return Division(splits, printable(origin), made_here=bool(rest), partly_own=bool(rest))

    def _examples_at(self, images: Iterable[int]) -> list[Example]:
        return [self.examples[image] for image in images]

    def _parts_with_own_split(self) -> dict[Part, set[str]]:
        """Each with its splits.

        A DATA that is all of one split keeps it only where one that is all held out shows that this is meant.
        """
        named = {part: _named_splits(self._examples_at(part.images)) for part in self.parts}
        holding_out = {part: splits for part, splits in named.items() if splits.intersection(HELD_OUT)}
        all_held_out = [part for part, splits in holding_out.items() if len(splits) == 1]
        if len(all_held_out) == len(self.parts):
            return {}
        return holding_out | {part: splits for part, splits in named.items() if all_held_out and splits == {"train"}}

    def _made_origin(self) -> str:
        held_out_shares = self.settings.held_out_shares.values()
        ratio = "/".join(f"{100 * share:g}" for share in (1 - sum(held_out_shares), *held_out_shares))
        basis = "data.group_by" if self.scenes.groups else "content hash"
        return f"{ratio} by {basis}"

    def _labelled_splits(self, splits: list[str]) -> set[str]:
        """Those with labels to learn from or to score on."""
        pairs = zip(splits, self.examples, strict=True)
        return {split for split, example in pairs if example.class_ids and (split == "train" or not example.unchecked)}

    def _divides_a_group(self, parts: Iterable[Part]) -> bool:
        if not self.scenes.groups:
            return False
        sides = defaultdict(set)
        for image in (image for part in parts for image in part.images):
            example = self.examples[image]
            if example.split and not example.unchecked:
                sides[self.scenes.groups[image]].add(example.split)
        return any(len(found) > 1 for found in sides.values())

    def _keep(self, part: Part, named: set[str]) -> list[str]:
        """The data's own split. Test stands in for a missing eval, and the images in no split for a missing train."""
        renamed = {}
        if "eval" not in named:
            renamed["test"] = "eval"
        if "train" not in named:
            renamed[""] = "train"
        splits = []
        for example in self._examples_at(part.images):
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

    def _make_beside(self, images: list[int], own_splits: list[str]) -> list[str]:
        """The splits of these images. One that shows a scene of a DATA with its own split goes where that scene is."""
        numbers = self.scenes.units(self.examples, self.settings.eval_share)
        sides_of_unit = defaultdict(set)
        for number, split in zip(numbers, own_splits, strict=True):
            if split:
                sides_of_unit[number].add(split)

        examples = self._examples_at(images)
        groups = [self._groups[image] for image in images]
        units = ordered_units(examples, [numbers[image] for image in images], groups)
        settled = settled_sides(examples, units, self.kept)
        for position, image in enumerate(images):
            if not settled[position]:
                settled[position] = min(sides_of_unit[numbers[image]], key=SPLITS.index, default="")
        return stratified_sides(examples, units, settled, self.settings.held_out_shares)

    def _units(self, numbers: list[int]) -> list[Unit]:
        return ordered_units(self.examples, numbers, self._groups)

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
        return count_classes(example for example in self._examples_at(unit) if not example.unchecked)


def _named_splits(examples: list[Example]) -> set[str]:
    """The data's own splits, with "" for images in none. Pre-labels alone can make up only a train split."""
    return {example.split for example in examples if example.split == "train" or not example.unchecked}
