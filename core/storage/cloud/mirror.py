"""Keep a local folder and a folder in a bucket alike, moving only what differs."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.core.storage import disk
from shardline.core.storage.checksums import crc32c_of
from shardline.core.storage.cloud import objects
from shardline.core.storage.cloud.client import in_parallel
from shardline.core.storage.file_info import FileInfo


def local_place(kind: str, location: str) -> str:
    return disk.user_cache(kind, hashlib.sha256(location.rstrip("/").encode()).hexdigest()[:16])


def local_copy(location: str) -> str:
    name = location.rstrip("/").rpartition("/")[2]
    if objects.is_file(location):
        place = local_place("copies", location)
        _refresh(location.rpartition("/")[0], [objects.describe(location)], place)
        return os.path.join(place, name)
    if not (files := objects.list_files(location)):
        raise FileNotFoundError(2, "No such object or folder", location)
    return _refresh(location, files, os.path.join(local_place("copies", location), name))


def local_selection(folder: str, files: Sequence[FileInfo]) -> str:
    """A local folder with just these files of a listing."""
    return _refresh(folder, files, local_place("selections", folder))


def _refresh(folder: str, files: Sequence[FileInfo], place: str) -> str:
    def fetch(info: FileInfo) -> None:
        with disk.open_write(os.path.join(place, info.name)) as file:
            objects.download(f"{folder.rstrip('/')}/{info.name}", file, info.size)

    wanted, index = {info.name: f"{info.size} {info.crc32c} {info.md5}" for info in files}, f"{place}.json"
    with disk.lock(place):
        known = {}
        with suppress(OSError, ValueError):
            known = json.loads(disk.read_bytes(index))
        kept = set()
        for info in disk.list_files(place):
            if info.name in wanted and known.get(info.name) == wanted[info.name]:
                kept.add(info.name)
            else:
                disk.remove(os.path.join(place, info.name))
        # Written before and after, so that an interrupted refresh vouches for nothing that it was replacing.
        disk.write_bytes(index, json.dumps({name: wanted[name] for name in kept}).encode())
        in_parallel(fetch, [info for info in files if info.name not in kept])
        disk.write_bytes(index, json.dumps(wanted).encode())
    return place


class Uploaded(NamedTuple):
    copied: int
    unchanged: int
    bytes: int
    only_in_bucket: list[str]


def upload_changed(source: str, files: Sequence[FileInfo], target: str, progress: Progress) -> Uploaded:
    present, copied = {info.name: info for info in objects.list_files(target)}, []

    def send(info: FileInfo) -> None:
        with open(os.path.join(source, info.name), "rb") as file:
            there = present.get(info.name)
            if not there or there.size != info.size or there.crc32c != crc32c_of(file):
                objects.upload(file, f"{target}/{info.name}")
                copied.append(info.size)
        progress.advance()

    progress.start("uploading", len(files), "files")
    in_parallel(send, files)
    return Uploaded(
        len(copied), len(files) - len(copied), sum(copied), sorted(present.keys() - {f.name for f in files})
    )


class _Stamp(NamedTuple):
    modified: int
    size: int


class _Follower:
    """Makes a folder in a bucket follow a local one that is being written to."""

    def __init__(self, local: str, folder: str) -> None:
        self._local, self._folder = local, folder
        self._sent = self.look()

    def look(self) -> dict[str, _Stamp]:
        stamps = {}
        for parent, _, names in os.walk(self._local):
            for path in (os.path.join(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    stat = os.stat(path)
                    stamps[os.path.relpath(path, self._local)] = _Stamp(stat.st_mtime_ns, stat.st_size)
        return stamps

    def catch_up(self, stamps: dict[str, _Stamp]) -> None:
        def send(name: str) -> None:
            with suppress(FileNotFoundError), open(os.path.join(self._local, name), "rb") as file:
                objects.upload(file, f"{self._folder}/{name}")
                self._sent[name] = stamps[name]

        changed = sorted((name for name in stamps if self._sent.get(name) != stamps[name]), key=stamps.__getitem__)
        # What was written last arrives last: it may name the others, as a checkpoint's pointer does.
        in_parallel(send, changed[:-1])
        in_parallel(send, changed[-1:])
        if any(self._sent.get(name) != stamps[name] for name in changed):
            return  # files went before their turn, so the ones that they replaced stay until the next
        for name in self._sent.keys() - stamps.keys():
            objects.delete(f"{self._folder}/{name}")
            del self._sent[name]


@contextmanager
def staged(folder: str) -> Iterator[tuple[str, Callable[[], None]]]:
    with tempfile.TemporaryDirectory(prefix="shardline-") as local:
        storage.copy_folder(folder, local)
        follower, background = _Follower(local, folder), ThreadPoolExecutor(1)
        waiting = None

        def sync() -> None:
            # A failure here is left to the next turn, and the last turn raises it.
            nonlocal waiting
            if waiting:
                waiting.cancel()
            waiting = background.submit(follower.catch_up, follower.look())

        try:
            yield local, sync
        finally:
            background.shutdown(cancel_futures=True)
            follower.catch_up(follower.look())
