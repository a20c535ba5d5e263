"""Keep a local folder and a folder in a bucket in sync, transferring only what differs."""

import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from shardline.core.parallel.overlap import in_parallel
from shardline.core.storage import disk
from shardline.core.storage.backends import bucket_backend_for
from shardline.core.storage.file_info import FileInfo, crc32c_of


def cache_folder(kind: str, location: str) -> str:
    """The folder in the user's cache that belongs to this location."""
    digest = hashlib.sha256(location.rstrip("/").encode()).hexdigest()
    return disk.user_cache(kind, digest[:16])


def local_copy(location: str) -> str:
    """An up-to-date copy of a file or folder, under the same name."""
    backend = bucket_backend_for(location)
    cache = cache_folder("copies", location)
    copy = os.path.join(cache, location.rstrip("/").rpartition("/")[2])
    if backend.is_file(location):
        parent = location.rpartition("/")[0]
        _download_changed(parent, [backend.head(location).info], cache)
        return copy
    files = backend.list_files(location)
    if not files:
        raise FileNotFoundError(errno.ENOENT, "No such object or folder", location)
    _remove_damaged(location, files, copy)
    _download_changed(location, files, copy)
    return copy


def _remove_damaged(folder: str, files: Sequence[FileInfo], local: str) -> None:
    """Delete the local files that differ from the bucket's. The index only knows what they were when they arrived."""
    with disk.lock(local):
        for info in files:
            path = os.path.join(local, info.name)
            if disk.is_file(path) and (expected := bucket_backend_for(folder).stored_crc32c(folder, info)):
                with disk.open_read(path) as file:
                    found = crc32c_of(file)
                if found != expected:
                    disk.remove(path)


def local_selection(folder: str, files: Sequence[FileInfo]) -> str:
    """A local folder with just these files of a listing."""
    local = cache_folder("selections", folder)
    _download_changed(folder, files, local)
    return local


def _download_changed(folder: str, files: Sequence[FileInfo], local: str) -> None:
    """Make `local` hold exactly these files. An index beside it records the checksums of what was downloaded."""
    wanted = {info.name: f"{info.size} {info.crc32c} {info.md5}{info.etag}" for info in files}
    index = f"{local}.json"
    with disk.lock(local):
        kept = _remove_outdated(local, wanted, _read_index(index))
        # Written before and after, so that after an interruption the index lists no file that was being replaced.
        disk.write_bytes(index, json.dumps(kept).encode())
        _download(folder, [info for info in files if info.name not in kept], local)
        disk.write_bytes(index, json.dumps(wanted).encode())


def _download(folder: str, files: Sequence[FileInfo], local: str) -> None:
    def download(info: FileInfo) -> None:
        with disk.open_write(os.path.join(local, info.name)) as file:
            bucket_backend_for(folder).download(f"{folder.rstrip('/')}/{info.name}", file)

    in_parallel(download, files)


def _read_index(index: str) -> dict[str, str]:
    try:
        return json.loads(disk.read_bytes(index))
    except (OSError, ValueError):
        return {}


def _remove_outdated(local: str, wanted: dict[str, str], downloaded: dict[str, str]) -> dict[str, str]:
    """Delete the local files that are unwanted or have changed, and return the index of the others."""
    kept = {}
    for info in disk.list_files(local):
        if info.name in wanted and downloaded.get(info.name) == wanted[info.name]:
            kept[info.name] = wanted[info.name]
        else:
            disk.remove(os.path.join(local, info.name))
    return kept


# A file's time and size. It changes when the file is written to, and sorts from the oldest to the newest.
_Stamp = tuple[int, int]


class _Uploader:
    """Keeps a folder in a bucket up to date with a local one that is being written to."""

    def __init__(self, local: str, folder: str) -> None:
        self._local = local
        self._folder = folder
        self._backend = bucket_backend_for(folder)
        self._uploaded = self.snapshot()

    def snapshot(self) -> dict[str, _Stamp]:
        """The stamp of every local file, by name."""
        stamps = {}
        for parent, _, names in os.walk(self._local):
            for name in names:
                path = os.path.join(parent, name)
                with suppress(FileNotFoundError):
                    stat = os.stat(path)
                    stamps[os.path.relpath(path, self._local)] = (stat.st_mtime_ns, stat.st_size)
        return stamps

    def sync(self, snapshot: dict[str, _Stamp]) -> None:
        """Upload the files that changed up to this snapshot, and then delete those that it no longer has."""

        def is_pending(name: str) -> bool:
            return self._uploaded.get(name) != snapshot[name]

        def upload(name: str) -> None:
            with suppress(FileNotFoundError), open(os.path.join(self._local, name), "rb") as file:
                self._backend.upload(file, f"{self._folder}/{name}")
                self._uploaded[name] = snapshot[name]

        changed = [name for name in snapshot if is_pending(name)]
        changed.sort(key=lambda name: snapshot[name])
        # The newest file arrives last, because it may name the others, as a checkpoint's pointer does.
        in_parallel(upload, changed[:-1])
        in_parallel(upload, changed[-1:])
        if any(is_pending(name) for name in changed):
            return  # some were deleted before their upload, so the files that they replaced stay until the next sync
        for name in self._uploaded.keys() - snapshot.keys():
            self._backend.delete(f"{self._folder}/{name}")
            del self._uploaded[name]


@contextmanager
def staged(folder: str) -> Iterator[tuple[str, Callable[[], None]]]:
    """See `storage.staged`."""
    with tempfile.TemporaryDirectory(prefix="shardline-") as local:
        _download(folder, bucket_backend_for(folder).list_files(folder), local)
        uploader = _Uploader(local, folder)
        background = ThreadPoolExecutor(1)
        queued: Future[None] | None = None

        def start_sync() -> None:
            # If this sync fails, the next one repeats its work. Only the final sync raises an error.
            nonlocal queued
            if queued:
                queued.cancel()
            queued = background.submit(uploader.sync, uploader.snapshot())

        try:
            yield local, start_sync
        finally:
            background.shutdown(cancel_futures=True)
            uploader.sync(uploader.snapshot())
