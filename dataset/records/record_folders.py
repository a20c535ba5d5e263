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
    """Write `folder/Split-<name>/data-*.tfrecord`: `count` files for each split, or as many as its size calls for."""
    split_folders = [storage.join(folder, f"Split-{split}") for split in SPLITS]
    earlier = []
    for split_folder in split_folders:
        names = filter(_OWN_SHARD.fullmatch, storage.children(split_folder))
        earlier += [storage.join(split_folder, name) for name in names]
    written = _replace(earlier, plan_splits(dataset, folder, encoder, count), encoder, progress)
    for split_folder in split_folders:
        if storage.is_folder(split_folder) and not storage.children(split_folder):
            storage.remove(split_folder)
    return written


def write_numbered(
    examples: list[Example], path: str, encoder: Encoder, count: int, progress: Progress
) -> list[Written]:
    """Write exactly `count` files: train_0.tfrecord and on for the path train.tfrecord."""
    stem, suffix = posixpath.splitext(path)

    def location(number: int) -> str:
        return f"{stem}_{number}{suffix or '.tfrecord'}"

    # Earlier shards are numbered without a gap, which train_2024.tfrecord is not.
    earlier = list(itertools.takewhile(storage.is_file, map(location, itertools.count(count))))
    return _replace(earlier, deal(examples, [location(number) for number in range(count)]), encoder, progress)


def _replace(earlier: list[str], shards: list[Shard], encoder: Encoder, progress: Progress) -> list[Written]:
    """Write the shards, then remove the `earlier` ones that were not written over."""
    locations = {shard.location for shard in shards}
    sources = {example.source.location for shard in shards for example in shard.examples}
    real_sources = {os.path.realpath(source) for source in sources}
    for location in sorted(locations.union(earlier)):
        if os.path.realpath(location) in real_sources:
            raise bad_input(location, "this file is part of the data and would be replaced", "Write to another folder.")
    written = write_shards(shards, encoder, progress)
    for location in set(earlier) - locations:
        storage.remove(location)
    return written
