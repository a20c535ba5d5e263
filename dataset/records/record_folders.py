"""Records in a folder that the user chose. Only files that an earlier call wrote there are replaced or removed.

A hidden list holds their checksums, since a name does not tell whose a file is. All files are written under hidden
names first, so a failure leaves the earlier set whole.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from shardline.core import storage
from shardline.core.data.dataset import SPLITS, Dataset, Example
from shardline.core.errors import ShardlineError, bad_input, full_disk_explained
from shardline.core.parallel.overlap import in_threads
from shardline.core.progress import Progress
from shardline.core.storage.checksums import checksum_of
from shardline.core.text.display import counted, printable
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Shard, Written, deal, plan_splits, write_shards

_SHARD_NAME = r"data-\d{5}-of-\d{5}\.tfrecord"
_OWN_LIST = ".shardline-records"
_NOTHING_REPLACED = "No file has been replaced. Make room for the new records beside any earlier ones, and run again."


def write_splits(
    dataset: Dataset,
    folder: str,
    encoder: Encoder,
    count: int | None,
    progress: Progress,
    other_files: Mapping[str, bytes] | None = None,
) -> list[Written]:
    """Write `folder/Split-<name>/data-*.tfrecord`: `count` files for each split, or as many as its size calls for.

    `other_files`, by location, are replaced together with the shards.
    """
    split_folders = [storage.join(folder, f"Split-{split}") for split in SPLITS]
    present = [location for split_folder in split_folders for location in _named(split_folder, _SHARD_NAME)]
    were_empty = set(filter(_is_empty_folder, split_folders))
    shards = plan_splits(dataset, folder, encoder, count)
    try:
        return _replace(storage.join(folder, _OWN_LIST), present, shards, other_files or {}, encoder, progress)
    finally:
        for split_folder in set(filter(_is_empty_folder, split_folders)) - were_empty:
            if not os.path.islink(split_folder):
                storage.remove(split_folder)


def write_numbered(
    examples: list[Example], path: str, encoder: Encoder, count: int, progress: Progress
) -> list[Written]:
    """Write exactly `count` files of boxes: train_0.tfrecord and on for the path train.tfrecord."""
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name)
    suffix = suffix or ".tfrecord"
    present = _named(folder, rf"{re.escape(stem)}_\d+{re.escape(suffix)}")
    shards = deal("detection", examples, [storage.join(folder, f"{stem}_{number}{suffix}") for number in range(count)])
    own_list = storage.join(folder, f"{_OWN_LIST}-{_digest(stem + suffix)}")  # the splits may be written at once
    return _replace(own_list, present, shards, {}, encoder, progress)


def _named(folder: str, pattern: str) -> list[str]:
    return [storage.join(folder, name) for name in storage.children(folder) if re.fullmatch(pattern, name)]


def _is_empty_folder(location: str) -> bool:
    return storage.is_folder(location) and not storage.children(location)


def _replace(
    own_list: str,
    present: list[str],
    shards: list[Shard],
    other_files: Mapping[str, bytes],
    encoder: Encoder,
    progress: Progress,
) -> list[Written]:
    """Write the shards and the other files, then remove the rest of the `present` shards that `own_list` has."""
    folder = posixpath.dirname(own_list)
    locations = {shard.location for shard in shards}.union(other_files)
    present = present + [location for location in other_files if storage.is_file(location)]
    listed = set(storage.read_bytes(own_list).splitlines()) if storage.is_file(own_list) else set()
    lines = _list_lines(folder, {location: location for location in filter(storage.is_file, present)})
    earlier = {location for location, line in lines.items() if line in listed}
    foreign = set(present) - earlier
    # The user's own label map stays theirs, and is no obstacle if it says the same.
    locations -= {file for file in foreign & other_files.keys() if storage.read_bytes(file) == other_files[file]}
    _refuse_to_lose(locations | earlier, foreign, shards)
    try:
        with full_disk_explained(folder, _NOTHING_REPLACED):
            drafts = [replace(shard, location=_draft_of(shard.location)) for shard in shards]
            written = write_shards(drafts, encoder, progress)
            for location in locations & other_files.keys():
                storage.write_bytes(_draft_of(location), other_files[location])
            new = set(_list_lines(folder, {location: _draft_of(location) for location in locations}).values())
            _write_list(own_list, listed | new)  # both sets, in case this is killed among the moves
        for location in locations:
            _move(_draft_of(location), location)
    except BaseException:
        for location in locations:
            with suppress(ShardlineError, OSError):  # whatever failed may fail this too
                storage.remove(_draft_of(location))
        raise
    for location in earlier - locations:
        storage.remove(location)
    _write_list(own_list, listed.difference(lines.values()) | new)
    if kept := foreign - other_files.keys():
        progress.note(printable(f"kept {counted(len(kept), 'record file')} of another origin, such as {min(kept)}"))
    return [replace(result, location=shard.location) for shard, result in zip(shards, written, strict=True)]


def _refuse_to_lose(changed: Collection[str], foreign: Collection[str], shards: list[Shard]) -> None:
    sources = {example.source.location for shard in shards for example in shard.examples}
    real_sources = {os.path.realpath(source) for source in sources}
    for location in sorted(changed):
        if os.path.realpath(location) in real_sources:
            raise bad_input(location, "this file is part of the data and would be replaced", "Write to another folder.")
        if location in foreign:
            cause = "it would be replaced, and is not listed as a file that Shardline wrote here"
            raise bad_input(location, cause, "Move or delete it, or write to another folder.")


def _list_lines(folder: str, contents: Mapping[str, str]) -> dict[str, bytes]:
    """Each location's checksum and name. `contents` says where each one's content is now."""
    found = in_threads(checksum_of, contents.values(), storage.is_remote(folder))
    return {
        location: os.fsencode(f"{checksum} {location.removeprefix(folder).lstrip('/')}")
        for location, checksum in zip(contents, found, strict=True)
    }


def _write_list(location: str, lines: Collection[bytes]) -> None:
    storage.write_bytes(location, b"".join(line + b"\n" for line in sorted(lines)))


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def _draft_of(location: str) -> str:
    """A hidden name beside the file. It is always the same, so that a killed attempt's files do not pile up."""
    folder, name = posixpath.split(location)
    return storage.join(folder, f".{_digest(name)}.partial")


def _move(source: str, target: str) -> None:
    if storage.is_remote(target):
        storage.copy_file(source, target)
        storage.remove(source)
    else:
        os.replace(source, target)
