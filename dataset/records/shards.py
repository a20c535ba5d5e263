"""Shuffle examples globally, deal them to shards, and write each shard in a Beam step."""

import hashlib
import math
import posixpath
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from shardline.core import storage
from shardline.core.data.dataset import SPLITS, Dataset, Example, TaskName
from shardline.core.data.spool import selected
from shardline.core.data.tfrecord import frame
from shardline.core.parallel.beam import map_bundles, on_cluster
from shardline.core.parallel.overlap import in_threads
from shardline.core.parallel.processes import in_processes
from shardline.core.progress import Progress
from shardline.core.storage.disk import is_temporary
from shardline.dataset.limits import MB
from shardline.dataset.records.encoding import Encoder

JPEG_BYTES_PER_PIXEL = 0.4  # an ordinary photo at the quality written here


@dataclass(frozen=True)
class Shard:
    location: str
    examples: Sequence[Example]
    task: TaskName = field(default="detection", kw_only=True)


@dataclass(frozen=True)
class Written:
    location: str
    images: int
    from_cache: int
    bytes: int


AnyShard = TypeVar("AnyShard", bound=Shard)


def shard_count(total_bytes: float) -> int:
    """Ten shards where each still gets 10 MB, and more where one would pass 200 MB."""
    wanted = min(10, int(total_bytes // (10 * MB)))
    needed = math.ceil(total_bytes / (200 * MB))
    return max(1, wanted, needed)


def shard_locations(folder: str, split: str, count: int) -> list[str]:
    names = [f"data-{number:05d}-of-{count:05d}.tfrecord" for number in range(count)]
    return [storage.join(folder, f"Split-{split}", name) for name in names]


def deal(task: TaskName, examples: Sequence[Example], locations: list[str]) -> list[Shard]:
    """A shuffle that depends on the examples alone, so the same data always gives the same records."""
    order = sorted(range(len(examples)), key=lambda position: shuffle_key(examples[position]))
    shuffled = selected(examples, order)
    return [Shard(location, shuffled[number :: len(locations)], task=task) for number, location in enumerate(locations)]


def shuffle_key(example: Example) -> bytes:
    return hashlib.sha256((example.md5 + example.name).encode(errors="replace")).digest()


def _encode_and_write(encoder: Encoder, shard: Shard, progress: Progress) -> Written:
    remote = storage.is_remote(shard.location) or any(example.source.remote for example in shard.examples[:1])
    return _write_shard(shard, in_threads(partial(encoder.encode, shard.task), shard.examples, remote), progress)


def _write_shard(shard: Shard, records: Iterable[tuple[bytes, bool]], progress: Progress) -> Written:
    from_cache = 0
    size = 0
    with storage.open_write(shard.location) as file:
        for record, cached in records:
            size += file.write(frame(record))
            if cached:
                from_cache += 1
            progress.advance()
    return Written(shard.location, len(shard.examples), from_cache, size)


def write_shards(shards: list[Shard], encoder: Encoder, progress: Progress, processes: int = 0) -> list[Written]:
    """With `processes`, that many on this machine encode the images, and do not wait at the end of a shard."""
    progress.start("writing records", sum(len(shard.examples) for shard in shards))
    if not processes:
        return map_shards(partial(_encode_and_write, encoder), shards, progress)
    examples = chain.from_iterable(shard.examples for shard in shards)
    with closing(in_processes(partial(encoder.encode, shards[0].task), examples, processes)) as records:
        return [_write_shard(shard, islice(records, len(shard.examples)), progress) for shard in shards]


def map_shards(
    write: Callable[[AnyShard, Progress], Written], shards: Sequence[AnyShard], progress: Progress
) -> list[Written]:
    """Write the shards as one Beam step. A worker that was killed leaves half a shard on a disk, which is removed."""
    written = map_bundles("WriteShards", write, shards, progress)
    if on_cluster():
        locations = {shard.location for shard in shards}
        for folder in {posixpath.dirname(location) for location in locations}:
            beside = {storage.join(folder, name) for name in storage.children(folder) if is_temporary(name)}
            for unfinished in beside - locations:
                storage.remove(unfinished)
    return written


def plan_splits(dataset: Dataset, folder: str, encoder: Encoder, count: int | None = None) -> list[Shard]:
    """The shards of `folder/Split-<name>/`: `count` for each split, or as many as its size calls for."""
    shards = []
    for split in SPLITS:
        if examples := dataset.split_view(split):
            pixels = sum(math.prod(encoder.size_of(example)) for example in examples)
            files = min(count or shard_count(pixels * JPEG_BYTES_PER_PIXEL), len(examples))
            shards += deal(dataset.task, examples, shard_locations(folder, split, files))
    return shards
