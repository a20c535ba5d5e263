"""Give each unit its side of a split that Shardline makes. A unit is a set of images that stay together."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from shardline.core.data.dataset import SPLITS, Example
from shardline.core.data.spool import Spool
from shardline.dataset.splits.stratifying import ALL_IMAGES, NO_CLASS, Counts, Selection
from shardline.store.names import KeptSplits

Unit = list[int]  # positions among the examples


def ordered_units(numbers: list[int], keys: list[str]) -> list[Unit]:
    """The images of each number, in the order of a hash of their least key.

    The first units are held out first. So a renamed image keeps its side, and added data moves few others.
    """
    units = defaultdict(list)
    for image, number in enumerate(numbers):
        units[number].append(image)

    def position(unit: Unit) -> bytes:
        return hashlib.sha256(min(keys[image] for image in unit).encode(errors="replace")).digest()

    return sorted(units.values(), key=position)


def settled_sides(
    examples: list[Example], units: list[Unit], unchecked: Collection[str], kept: KeptSplits | None
) -> list[str]:
    """The side of each image that has one already, and "" for the rest.

    Pre-labels are for training only. Known images stay on their side, and new ones join the known ones of their unit.
    """
    by_md5 = kept.by_md5 if kept else {}
    by_file = kept.by_file if kept else {}
    sides = [""] * len(examples)
    for unit in units:
        members = [examples[image] for image in unit]
        earlier = {by_md5[example.md5] for example in members if example.md5 in by_md5}
        earlier = earlier or {by_file[example.name] for example in members if example.name in by_file}
        if any(example.name in unchecked for example in members):
            earlier.add("train")
        side_of_unit = min(earlier, key=SPLITS.index, default="")
        for image, example in zip(unit, members, strict=True):
            sides[image] = "train" if example.name in unchecked else by_md5.get(example.md5, side_of_unit)
    return sides


def stratified_sides(
    examples: list[Example], units: list[Unit], settled: list[str], shares: Mapping[str, float]
) -> list[str]:
    """Fill each held-out split up to its share, with the units that are not `settled`."""
    sides = [side or "train" for side in settled]
    open_units = [unit for unit in units if not settled[unit[0]]]
    totals = _counts(examples)

    def counts_in(split: str) -> Counts:
        return _counts(example for example, side in zip(examples, sides, strict=True) if side == split)

    for split, share in shares.items():
        counts = Spool(_counts(examples[image] for image in unit) for unit in open_units)
        chosen = Selection(counts, totals, counts_in("train"), counts_in(split), share).choose()
        for position in chosen:
            for image in open_units[position]:
                sides[image] = split
        open_units = [unit for position, unit in enumerate(open_units) if position not in chosen]
    return sides


def _counts(examples: Iterable[Example]) -> Counts:
    counts: Counter[int] = Counter()
    for example in examples:
        for class_id in (*(set(example.class_ids) or [NO_CLASS]), ALL_IMAGES):
            counts[class_id] += 1
    return dict(counts)
