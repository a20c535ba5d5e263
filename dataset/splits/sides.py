"""Give each unit its side of a split that Shardline makes. A unit is a set of images that stay together."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from shardline.core.data.dataset import SPLITS, Example
from shardline.core.data.looks import recognise
from shardline.core.data.spool import Spool
from shardline.dataset.files.image_index import without_suffix
from shardline.dataset.splits.stratifying import ALL_IMAGES, NO_CLASS, Counts, Selection
from shardline.store.names import KeptSplits

Unit = list[int]  # positions among the examples


def ordered_units(examples: list[Example], numbers: list[int], keys: list[str]) -> list[Unit]:
    """The images of each number, in the order of a hash of their least key.

    The first units are held out first. So a renamed image keeps its side, and added data moves few others.
    """
    units = defaultdict(list)
    for image, number in enumerate(numbers):
        units[number].append(image)

    def position(unit: Unit) -> bytes:
        _, key = min((examples[image].unchecked, keys[image]) for image in unit)  # pre-labels move no unit
        return hashlib.sha256(key.encode(errors="replace")).digest()

    return sorted(units.values(), key=position)


def settled_sides(examples: list[Example], units: list[Unit], kept: KeptSplits | None) -> list[str]:
    """The side of each image that has one already, and "" for the rest.

    Known images stay on their side, and new ones join the known ones of their unit.
    """
    sides = [""] * len(examples)
    if not kept:
        return sides
    looks = {md5: kept.looks.get(md5, "") for md5 in kept.by_md5}
    originals = recognise(((example.md5, example.look) for example in examples), looks)
    by_stem = {without_suffix(name): side for name, side in kept.by_file.items()}
    for unit in units:
        members = [examples[image] for image in unit]
        earlier = {kept.by_md5[originals[example.md5]] for example in members if example.md5 in originals}
        if not earlier:
            names = (example.name for example in members)
            earlier = {side for name in names if (side := kept.by_file.get(name) or by_stem.get(without_suffix(name)))}
        side_of_unit = min(earlier, key=SPLITS.index, default="")
        for image, example in zip(unit, members, strict=True):
            sides[image] = kept.by_md5.get(originals.get(example.md5, ""), side_of_unit)
    return sides


def stratified_sides(
    examples: list[Example], units: list[Unit], settled: list[str], shares: Mapping[str, float]
) -> list[str]:
    """Fill each held-out split up to its share, with the units that are not `settled`. Pre-labels do not count."""
    sides = [side or "train" for side in settled]
    open_units = [unit for unit in units if not settled[unit[0]] and any(not examples[i].unchecked for i in unit)]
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
        if not example.unchecked:
            counts.update([*(set(example.class_ids) or [NO_CLASS]), ALL_IMAGES])
    return dict(counts)
