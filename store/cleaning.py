"""Remove from a root everything that no kept run, kept version or unfinished run needs."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.parallel.overlap import in_threads
from shardline.store import feature_files
from shardline.store.integrity.versions import incomplete_versions
from shardline.store.keys import is_key
from shardline.store.manifests import EXAMPLES_FILE, MANIFEST, STAGES, Examples
from shardline.store.predictions import unneeded_folders
from shardline.store.root import Root
from shardline.store.runs import Run, runs_in
from shardline.store.versions import Versions

# From outside, a dead run looks like one whose pod waits for a TPU. Both keep what they have for this long.
ABANDONED_AFTER = 7 * 24 * 3600  # seconds
LEFT_BEHIND_AFTER = 3600  # seconds since a temporary file was last written to


class Cleaned(BaseModel):
    """What a cleaning removed, or in a dry run would remove."""

    runs: list[str]
    versions: dict[str, list[int]]  # by name
    artifacts: list[str]
    cached_files: int
    bytes: int


def clean(
    root: Root, name: str | None, runs: int, versions: int, features: bool = False, dry_run: bool = False
) -> Cleaned:
    """Keep the newest `runs` runs and `versions` versions of `name`, or of every name if it is None.

    Other names keep all that they have. With `features`, the cached features and compiled programs go too.
    """
    with storage.lock(root.cleaning), ExitStack() as locks:
        versions_by_name = {each: Versions(root, each) for each in root.names()}
        for name_versions in versions_by_name.values():
            locks.enter_context(name_versions.locked())
        kept_runs, old_runs = _kept_and_old_runs(runs_in(root), name, runs)
        in_use = _folders_needed_by([run for run in kept_runs if not run.finished])
        old_versions = {}
        for each, name_versions in versions_by_name.items():
            if name in (None, each) and (old := _old_versions(name_versions, versions, in_use)):
                old_versions[each] = old

        needed = _folders_needed_by(kept_runs)
        for each, name_versions in versions_by_name.items():
            needed.update(_artifacts_needed_by(name_versions, old_versions.get(each, [])))
        artifacts = sorted(set(all_artifacts(root)) - needed)
        folders = [root.run(run.id) for run in old_runs]
        folders += [storage.join(root.location, artifact) for artifact in artifacts]
        folders += unneeded_folders(root, needed)
        cached_files = _unused_resized_images(root, needed) | _local_leftovers(root, features)
        cached_files |= _compiled_programs(root) if features else {}

        served = [root.serving(each, number) for each, numbers in old_versions.items() for number in numbers]
        in_folders = sum(file.size for folder in folders + served for file in storage.list_files(folder))
        if not dry_run:
            for each, numbers in old_versions.items():
                for number in numbers:
                    versions_by_name[each].remove(number)
            for folder in folders:
                _remove_folder(folder)
            list(in_threads(storage.remove, cached_files, storage.is_remote(root.location)))
    return Cleaned(
        runs=[run.id for run in old_runs],
        versions=old_versions,
        artifacts=artifacts,
        cached_files=len(cached_files),
        bytes=in_folders + sum(cached_files.values()),
    )


def _artifacts_needed_by(versions: Versions, old: list[int]) -> Iterator[str]:
    for number in [*versions.retained, *incomplete_versions(versions)]:  # those are restored from their artifacts
        if number not in old:
            yield from versions.reserved[number].artifacts


def _remove_folder(folder: str) -> None:
    storage.remove(storage.join(folder, MANIFEST))  # first, so that a half-removed artifact never looks complete
    storage.remove(folder)
    storage.remove(f"{folder}.lock")


def _kept_and_old_runs(runs: list[Run], only_name: str | None, keep: int) -> tuple[list[Run], list[Run]]:
    """`runs` comes oldest first, and so do the old runs."""
    kept: list[Run] = []
    old: list[Run] = []
    kept_by_name: Counter[str] = Counter()
    for run in reversed(runs):
        name = run.record.name
        is_recent = kept_by_name[name] < keep
        may_be_running = not run.finished and time.time() - run.last_active < ABANDONED_AFTER
        has_another_name = only_name not in (None, name)
        if is_recent or may_be_running or has_another_name:
            kept.append(run)
            kept_by_name[name] += 1
        else:
            old.append(run)
    old.reverse()
    return kept, old


def _folders_needed_by(runs: list[Run]) -> set[str]:
    """The folders below the root that these runs use, or start their training from."""
    folders: set[str] = set()
    for run in runs:
        for status in run.statuses.values():
            folders.update(status.uses)
        # `model.weights` may lie in a version, serving/<name>/<number>, or in an artifact, <stage>/<key>.
        weights = run.root.below(run.record.settings.get("model", {}).get("weights", ""))
        first_three_parts = "/".join(weights.split("/")[:3])
        folders.add(first_three_parts)
        folders.add(os.path.dirname(first_three_parts))
    return folders


def _old_versions(versions: Versions, keep: int, in_use: set[str]) -> list[int]:
    """All but the newest, the gate's baselines, the one that a rollback leads to, and those in use."""
    newest = list(versions.retained)[-keep:]
    wanted = {*newest, *versions.baselines, versions.previous}
    unwanted = versions.retained.keys() - wanted
    return sorted(number for number in unwanted if versions.root.below(versions.folder(number)) not in in_use)


def all_artifacts(root: Root) -> Iterator[str]:
    """Only folders that are named like a key count: the root may hold the user's own files too."""
    for stage in STAGES:
        for child in storage.children(root.artifact(stage, "")):
            key = child.removesuffix(".lock")
            if is_key(key):
                yield f"{stage}/{key}"


def _unused_resized_images(root: Root, needed: set[str]) -> dict[str, int]:
    """The size of each cached image that no needed ExampleGen artifact lists, by location."""
    used_md5s: set[str] = set()
    for folder in needed:
        examples_file = storage.join(root.location, folder, EXAMPLES_FILE)
        if folder.startswith(f"{Examples.stage}/") and storage.is_file(examples_file):
            try:
                used_md5s.update(example.md5 for example in read_examples(examples_file))
            except (ValueError, KeyError, TypeError):  # it is damaged, so any image may be in use
                return {}

    cache = root.cache("resized")
    unused = {}
    for file in storage.list_files(cache):
        md5 = os.path.basename(file.name).partition("-")[0]
        if file.name.endswith((".jpg", ".png")) and md5 not in used_md5s:
            unused[storage.join(cache, file.name)] = file.size
    return unused


def _compiled_programs(root: Root) -> dict[str, int]:
    """The size of each file, except those that XLA is still writing: it would fail without them."""
    finished = [file for file in storage.list_files(root.compiled) if not file.name.endswith(".tmp")]
    return {storage.join(root.compiled, file.name): file.size for file in finished if "/tmp/" not in file.name}


def _local_leftovers(root: Root, features: bool) -> dict[str, int]:
    """The size of each abandoned temporary file on this machine, and with `features` of each feature file."""
    feature_cache = feature_files.folder_of(root)
    leftovers: list[Path] = []
    if features:
        leftovers += feature_cache.glob(f"*{feature_files.SUFFIX}")  # a running stage computes them again

    folders = [feature_cache]
    if not storage.is_remote(root.location):
        folders.append(Path(root.location, "serving"))
    for folder in folders:
        for path in folder.glob(".*.partial"):
            if time.time() - path.stat().st_mtime > LEFT_BEHIND_AFTER:
                leftovers.append(path)
    return {str(path): _size_on_disk(path) for path in leftovers}


def _size_on_disk(path: Path) -> int:
    """The bytes of a file, or of all the files in a folder."""
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
