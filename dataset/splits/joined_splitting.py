"""Divide several DATA. Each keeps its own split, and those that have none are divided together."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shardline.core.data.dataset import SPLITS
from shardline.core.text.display import printable
from shardline.dataset.splits.sides import ordered_units, settled_sides, stratified_sides
from shardline.dataset.splits.splitting import Division, Splitter, named_splits


class Part(NamedTuple):
    """One DATA among the joined examples."""

    name: str
    images: range  # their positions
    split_origin: str  # of its own split, if it has one


@dataclass
class JoinedSplitter(Splitter):
    parts: list[Part] = field(default_factory=list)

    def _divide(self, own_origin: str) -> Division:
        keeping = self._parts_with_own_split()
        own_splits = [""] * len(self.examples)
        for part in keeping:
            own_splits[part.images.start : part.images.stop] = self._splits_of(part)
        if not keeping:
            return Division(self._make(), self._made_origin(), made_here=True)
        if self._divides_a_group(own_splits):
            origin = f"{self._made_origin()}, since the data's own splits divided a group"
            return Division(self._make(), origin, made_here=True)

        splits = [""] * len(self.examples)
        origins = dict.fromkeys(self.parts, self._made_origin())
        has_eval = "eval" in own_splits or len(keeping) < len(self.parts)
        for part in keeping:
            named = self._named_in(part)
            if len(named) == 1:  # the other DATA supply the splits that it lacks
                named |= {"train", "eval"} if has_eval or named == {"train"} else {"train"}
            alone = replace(self, examples=self.examples[part.images.start : part.images.stop])
            splits[part.images.start : part.images.stop] = alone._keep(named)
            origins[part] = part.split_origin if "eval" in named else f"{part.split_origin}, with test as eval"

        rest = [image for part in self.parts if part not in keeping for image in part.images]
        if rest:
            for image, split in zip(rest, self._make_beside(rest, splits), strict=True):
                splits[image] = split
        origin = "; ".join(f"{part.name}: {origin}" for part, origin in origins.items())
        return Division(splits, printable(origin), made_here=bool(rest), partly_own=bool(rest))

    def _splits_of(self, part: Part) -> list[str]:
        return [self.examples[image].split for image in part.images]

    def _named_in(self, part: Part) -> set[str]:
        return named_splits(self.examples[part.images.start : part.images.stop])

    def _parts_with_own_split(self) -> list[Part]:
        """A DATA that is all of one split keeps it only where one that is all held out shows that this is meant."""
        named = {part: self._named_in(part) for part in self.parts}
        holding_out = [part for part in self.parts if named[part] & {"eval", "test"}]
        all_held_out = [part for part in holding_out if len(named[part]) == 1]
        if len(all_held_out) == len(self.parts):
            return []
        all_train = [part for part in self.parts if named[part] == {"train"}]
        return holding_out + all_train if all_held_out else holding_out

    def _make_beside(self, images: list[int], own_splits: list[str]) -> list[str]:
        """The splits of these images. One that shows a scene of a DATA with its own split goes where that scene is."""
        numbers = self.scenes.units(self.examples, self.settings.eval_share)
        sides_of_unit = defaultdict(set)
        for number, split in zip(numbers, own_splits, strict=True):
            if split:
                sides_of_unit[number].add(split)

        examples = [self.examples[image] for image in images]
        keys = self.scenes.groups or [example.md5 for example in self.examples]
        units = ordered_units(examples, [numbers[image] for image in images], [keys[image] for image in images])
        settled = settled_sides(examples, units, self.kept)
        for position, image in enumerate(images):
            if not settled[position]:
                settled[position] = min(sides_of_unit[numbers[image]], key=SPLITS.index, default="")
        return stratified_sides(examples, units, settled, self.settings.held_out_shares)
