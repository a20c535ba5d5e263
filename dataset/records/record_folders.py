"""Records in a folder that the user chose. Of what lies there already, only earlier shards are ever replaced."""

import itertools
import os
import posixpath
import re

from shardline.core import storage
from shardline.core.data.dataset import SPLITS, Dataset, Example
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Shard, Written, deal, plan_splits, write_shards

_OWN_SHARD = re.compile(r"data-\d{5}-of-\d{5}\.tfrecord")


def write_splits(
    dataset: Dataset, folder: str, encoder: Encoder, count: int | None, progress: Progress
) -> list[Written]:
    """`folder/Split-<name>/data-*.tfrecord`."""
    splits = [storage.join(folder, f"Split-{split}") for split in SPLITS]
    earlier = [storage.join(s, name) for s in splits for name in storage.children(s) if _OWN_SHARD.fullmatch(name)]
    written = _replace(earlier, plan_splits(dataset, folder, encoder, count), encoder, progress)
    for split in splits:
        if storage.is_folder(split) and not storage.children(split):
            storage.remove(split)
    return written


def write_numbered(
    examples: list[Example], path: str, encoder: Encoder, count: int, progress: Progress
) -> list[Written]:
    """Exactly `count` files: train_0.tfrecord and on for the path train.tfrecord."""
    stem, suffix = posixpath.splitext(path)

    def location(number: int) -> str:
        return f"{stem}_{number}{suffix or '.tfrecord'}"

    # Earlier shards are numbered without a gap, which train_2024.tfrecord is not.
    earlier = list(itertools.takewhile(storage.is_file, map(location, itertools.count(count))))
    return _replace(earlier, deal(examples, [location(number) for number in range(count)]), encoder, progress)


def _replace(earlier: list[str], shards: list[Shard], encoder: Encoder, progress: Progress) -> list[Written]:
    locations = {shard.location for shard in shards}
    sources = set(map(os.path.realpath, {example.source.location for shard in shards for example in shard.examples}))
    for location in sorted(locations.union(earlier)):
        if os.path.realpath(location) in sources:
            raise bad_input(location, "this file is part of the data and would be replaced", "Write to another folder.")
    written = write_shards(shards, encoder, progress)
    for location in set(earlier) - locations:
        storage.remove(location)
    return written
