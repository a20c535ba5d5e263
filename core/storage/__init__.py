"""Every read and write of a data set or a root, on disk or at gs://.

Locations are strings, so that they can travel between stages.
"""

import importlib
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

from shardline.core.errors import bad_input
from shardline.core.storage import disk
from shardline.core.storage.file_info import FileInfo

BUCKET_SCHEME = "gs://"


def is_remote(location: str) -> bool:
    return location.startswith(BUCKET_SCHEME)


def _cloud(module: str) -> Any:
    """Google's client takes a third of a second to import, which a local run never pays."""
    return importlib.import_module(f"shardline.core.storage.cloud.{module}")


def _store(location: str) -> Any:
    return _cloud("objects") if is_remote(location) else disk


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a user's path that means the same in every stage's process."""
    location = os.fspath(location)
    if found := re.fullmatch(r"(?is)gs://?([^/]*)(.*)", location):  # pathlib folds the two slashes into one
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", found[1]):
            fix = "Write gs://BUCKET/FOLDER; a bucket's name has lower-case letters, digits, '-', '_' and '.'."
            raise bad_input(location, f"{found[1]!r} cannot name a bucket", fix)
        return (BUCKET_SCHEME + found[1] + posixpath.normpath("/" + found[2].lstrip("/"))).rstrip("/")
    if "://" in location:
        fix = "Copy it to a local folder, a mounted volume or a Cloud Storage bucket."
        raise bad_input(location, "only local paths and gs:// are supported", fix)
    return os.path.abspath(os.path.expanduser(location))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *(name for name in names if name)])


def is_file(location: str) -> bool:
    return _store(location).is_file(location)


def is_folder(location: str) -> bool:
    return _store(location).is_folder(location)


def size(location: str) -> int:
    return _store(location).size(location)


def children(folder: str) -> list[str]:
    return _store(folder).children(folder)


def list_files(folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
    """All files below `folder` in name order, but for those in the folders `exclude`."""
    return _store(folder).list_files(folder, exclude)


def open_read(location: str) -> IO[bytes]:
    return _store(location).open_read(location)


def read_bytes(location: str) -> bytes:
    return _store(location).read_bytes(location)


def open_write(location: str) -> AbstractContextManager[IO[bytes]]:
    """A file that appears whole, or not at all."""
    return _store(location).open_write(location)


def write_bytes(location: str, content: bytes) -> None:
    _store(location).write_bytes(location, content)


def create(location: str, content: bytes) -> bool:
    """Write a file unless there is one. Of several writers at once with different content, one gets True."""
    return _store(location).create(location, content)


def remove(location: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    _store(location).remove(location)


def require_writable(folder: str, fix: str) -> None:
    _store(folder).require_writable(folder, fix)


def lock(location: str, on_wait: Callable[[], None] = lambda: None) -> AbstractContextManager[None]:
    """Wait until no other process holds this lock. If its holder dies, it comes free by itself."""
    if is_remote(location):
        return _cloud("lease").lease(f"{location}.lock", on_wait=on_wait)
    return disk.lock(location, on_wait)


def wait_for_lock(location: str) -> None:
    """Return once whoever holds this lock now has let go. In a bucket that mostly costs one read."""
    if is_file(f"{location}.lock"):
        with lock(location):
            pass


def copy_file(source: str, target: str) -> None:
    if is_remote(source) and is_remote(target):
        _cloud("objects").copy(source, target)
        return
    with open_write(target) as writer:
        if is_remote(source):
            _cloud("objects").download(source, writer)
        else:
            with open_read(source) as reader:
                shutil.copyfileobj(reader, writer)


def copy_folder(source: str, target: str) -> None:
    def copy(info: FileInfo) -> None:
        copy_file(join(source, info.name), join(target, info.name))

    if is_remote(source) or is_remote(target):
        _cloud("client").in_parallel(copy, list_files(source))
    else:
        for info in list_files(source):
            copy(info)


def publish_folder(source: str, target: str, last: str = "saved_model.pb") -> None:
    """Copy a folder to a new place, so that a reader who finds the file `last` there finds all of it."""
    if is_remote(target):
        _cloud("objects").publish(source, [info.name for info in list_files(source)], target, last)
    else:
        with disk.new_folder(target) as staging:
            copy_folder(source, staging)


def local_copy(location: str) -> str:
    """A path on this machine with the same content. A bucket's objects are cached, and fetched again when changed."""
    return _cloud("mirror").local_copy(location) if is_remote(location) else location


def local_selection(folder: str, files: Sequence[FileInfo]) -> str:
    """Like `local_copy`, for only these files of the folder's listing."""
    return _cloud("mirror").local_selection(folder, files) if is_remote(folder) else folder


def local_cache(location: str) -> str:
    """A folder on this machine that stands for a cache which is too large or too busy for a bucket."""
    return _cloud("mirror").local_place("stand-ins", location) if is_remote(location) else location


def staged(folder: str) -> AbstractContextManager[tuple[str, Callable[[], None]]]:
    """A local copy of `folder` to work in, and a function that starts sending what changed, without waiting.

    Leaving the context sends the rest and waits, also after an error.
    """
    return _cloud("mirror").staged(folder) if is_remote(folder) else nullcontext((folder, lambda: None))
