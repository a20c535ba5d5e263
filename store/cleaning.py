"""Free a root of all that no kept run, kept version or unfinished run needs."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.parallel.beam import in_threads
from shardline.store.keys import is_key
from shardline.store.manifests import EXAMPLES_FILE, MANIFEST, STAGES, Examples
from shardline.store.root import Root
from shardline.store.runs import Run, runs_in
from shardline.store.versions import Versions

# From outside, a dead run looks like one whose pod waits for a TPU. Both keep what they have for this long.
ABANDONED_AFTER = 7 * 24 * 3600  # seconds
LEFT_BEHIND_AFTER = 3600  # seconds since a temporary file was last written to


class Cleaned(BaseModel):
    runs: list[str]
    versions: dict[str, list[int]]  # by name
    artifacts: list[str]
    cached_files: int
    bytes: int


def clean(
    root: Root, name: str | None, runs: int, versions: int, features: bool = False, dry_run: bool = False
) -> Cleaned:
    """Keep so many `runs` and `versions` of `name`, or of each name. Other names keep all that they have."""
    with storage.lock(root.cleaning), ExitStack() as locks:
        names = {each: Versions(root, each) for each in root.names()}
        for known in names.values():
            locks.enter_context(known.locked())
        kept_runs, old_runs = _sort_out(runs_in(root), name, runs)
        in_use = {folder for run in kept_runs if not run.finished for folder in _needs(run)}
        old_versions = {
            each: numbers
            for each in names
            if name in (None, each) and (numbers := _old_versions(names[each], versions, in_use))
        }
        needed = {folder for run in kept_runs for folder in _needs(run)}
        for each, known in names.items():
            kept = known.retained.keys() - old_versions.get(each, [])
            needed.update(folder for number in kept for folder in known.retained[number].artifacts)
        artifacts = sorted(set(_artifacts(root)) - needed)
        cached = dict(_unused_pictures(root, needed)) | dict(_local_leftovers(root, features))

        folders = [root.run(run.id) for run in old_runs] + [storage.join(root.location, each) for each in artifacts]
        served = [names[each].folder(number) for each, numbers in old_versions.items() for number in numbers]
        freed = sum(info.size for folder in folders + served for info in storage.list_files(folder))
        if not dry_run:
            for each, numbers in old_versions.items():
                for number in numbers:
                    names[each].remove(number)
            for folder in folders:
                for location in (storage.join(folder, MANIFEST), folder, f"{folder}.lock"):
                    storage.remove(location)
            list(in_threads(storage.remove, cached, storage.is_remote(root.location)))
    return Cleaned(
        runs=[run.id for run in old_runs],
        versions=old_versions,
        artifacts=artifacts,
        cached_files=len(cached),
        bytes=freed + sum(cached.values()),
    )


def _sort_out(runs: list[Run], name: str | None, keep: int) -> tuple[list[Run], list[Run]]:
    kept: list[Run] = []
    old: list[Run] = []
    for run in reversed(runs):
        recent = sum(other.record.name == run.record.name for other in kept) < keep
        alive = not run.finished and time.time() - run.last_active < ABANDONED_AFTER
        (kept if recent or alive or name not in (None, run.record.name) else old).append(run)
    return kept, old[::-1]


def _needs(run: Run) -> set[str]:
    """Folders below the root. A run may also start from a model there."""
    start = "/".join(run.root.below(run.record.settings["model"]["weights"]).split("/")[:3])
    used = {folder for status in run.statuses.values() for folder in status.uses}
    return used | {start, os.path.dirname(start)}


def _old_versions(versions: Versions, keep: int, in_use: set[str]) -> list[int]:
    wanted = {*list(versions.retained)[-keep:], *versions.rivals, versions.previous}
    unwanted = versions.retained.keys() - wanted
    return sorted(number for number in unwanted if versions.root.below(versions.folder(number)) not in in_use)


def _artifacts(root: Root) -> Iterator[str]:
    """Only what is named like a key: the root may be a folder with other things in it."""
    for stage in STAGES:
        keys = (child.removesuffix(".lock") for child in storage.children(root.artifact(stage, "")))
        yield from (f"{stage}/{key}" for key in keys if is_key(key))


def _unused_pictures(root: Root, needed: set[str]) -> Iterator[tuple[str, int]]:
    lists = [storage.join(root.location, f, EXAMPLES_FILE) for f in needed if f.startswith(f"{Examples.stage}/")]
    used = {example.md5 for location in lists if storage.is_file(location) for example in read_examples(location)}
    for info in storage.list_files(folder := root.cache("resized")):
        if info.name.endswith(".jpg") and os.path.basename(info.name).partition("-")[0] not in used:
            yield storage.join(folder, info.name), info.size


def _local_leftovers(root: Root, features: bool) -> Iterator[tuple[str, int]]:
    """A Trainer holds its features open, so they can go while it runs."""
    cache = Path(storage.local_cache(root.cache("features")))
    found = list(cache.glob("*.features")) if features else []
    places = [cache] if storage.is_remote(root.location) else [cache, Path(root.location, "serving")]
    temporary = (path for place in places for path in place.glob(".*.partial"))
    found += [path for path in temporary if time.time() - path.stat().st_mtime > LEFT_BEHIND_AFTER]
    for path in found:
        yield str(path), sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
