"""Every read and write of a data set or a root, on disk or in a bucket.

Locations are strings, so that they can be passed between stages. `backends` finds the code that serves each one.
The modules in `cloud` are imported only where a location is in a bucket, so that a local run starts quickly.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import IO

from shardline.core.errors import ShardlineError, bad_input
from shardline.core.parallel.overlap import in_parallel
from shardline.core.storage import disk
from shardline.core.storage.backends import BUCKET_BACKENDS, backend_for, bucket_backend_for, bucket_scheme
from shardline.core.storage.file_info import ABSENT, FileInfo

_BUCKET_NAME = r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]"


def is_remote(location: str) -> bool:
    """Whether the location is in a bucket."""
    return bucket_scheme(location) is not None


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a user's path that means the same in every stage's process."""
    location = os.fspath(location)
    for scheme in BUCKET_BACKENDS:
        # The second slash is optional because pathlib folds the two into one.
        if match := re.fullmatch(rf"(?is){scheme}://?(?P<bucket>[^/]*)(?P<path>.*)", location):
            return _bucket_location(location, scheme, match["bucket"], match["path"])
    if "://" in location:
        supported = ", ".join(f"{scheme}://" for scheme in BUCKET_BACKENDS)
        fix = "Copy it to a local folder, a mounted volume or a bucket."
        raise bad_input(location, f"only local paths and {supported} are supported", fix)
    return os.path.abspath(os.path.expanduser(location))


def _bucket_location(typed: str, scheme: str, bucket: str, path: str) -> str:
    if not re.fullmatch(_BUCKET_NAME, bucket):
        fix = f"Write {scheme}://BUCKET/FOLDER; a bucket's name has lower-case letters, digits, '-', '_' and '.'."
        raise bad_input(typed, f"{bucket!r} cannot name a bucket", fix)
    path = posixpath.normpath("/" + path.lstrip("/"))
    return f"{scheme}://{bucket}{path}".rstrip("/")


def join(folder: str, *names: str) -> str:
    """The location of `names` below `folder`. Empty names are left out."""
    parts = [name for name in names if name]
    return "/".join([folder.rstrip("/"), *parts])


def is_file(location: str) -> bool:
    return backend_for(location).is_file(location)


def is_folder(location: str) -> bool:
    """In a bucket, a folder exists only while there is something in it."""
    return backend_for(location).is_folder(location)


def size(location: str) -> int:
    """A file's size in bytes. Raises FileNotFoundError if it is missing."""
    return backend_for(location).size(location)


def children(folder: str) -> list[str]:
    """The sorted names of the files and folders directly in `folder`. Empty if it is missing."""
    return backend_for(folder).children(folder)


def list_files(folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
    """All files below `folder` in name order, except those in the folders `exclude`. Empty if it is missing."""
    return backend_for(folder).list_files(folder, exclude)


def open_read(location: str) -> IO[bytes]:
    """A seekable file. Raises FileNotFoundError if it is missing."""
    return backend_for(location).open_read(location)


def read_bytes(location: str) -> bytes:
    """Raises FileNotFoundError if the file is missing."""
    return backend_for(location).read_bytes(location)


def open_write(location: str) -> AbstractContextManager[IO[bytes]]:
    """A file that appears whole when the context ends, or not at all. Missing folders are created."""
    return backend_for(location).open_write(location)


def write_bytes(location: str, content: bytes) -> None:
    """Write or replace a file, whole or not at all."""
    backend_for(location).write_bytes(location, content)


def create(location: str, content: bytes) -> bool:
    """Write a file unless there is one. If several writers with different content race, exactly one gets True."""
    return backend_for(location).create(location, content)


def remove(location: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    backend_for(location).remove(location)


def require_writable(folder: str, fix: str) -> None:
    """Raise an error that explains why, if `folder` cannot be written to. `fix` is the advice for a local folder."""
    backend_for(folder).require_writable(folder, fix)


def lock(location: str, on_wait: Callable[[], None] = lambda: None) -> AbstractContextManager[None]:
    """Hold a lock across processes, calling `on_wait` if another holds it. It is released if its holder dies."""
    if not is_remote(location):
        return disk.lock(location, on_wait)
    from shardline.core.storage.cloud.lease import lease

    return lease(f"{location}.lock", on_wait=on_wait)


def wait_for_lock(location: str) -> None:
    """Return once the current holder of this lock, if any, has released it. In a bucket that mostly costs one read."""
    if is_file(f"{location}.lock"):
        with lock(location):
            pass


def _in_same_object_store(first: str, second: str) -> bool:
    return is_remote(first) and bucket_scheme(first) == bucket_scheme(second)


def copy_file(source: str, target: str) -> None:
    if _in_same_object_store(source, target):
        bucket_backend_for(source).copy(source, target)
        return
    with open_write(target) as writer:
        if is_remote(source):
            bucket_backend_for(source).download(source, writer)
        else:
            with open_read(source) as reader:
                shutil.copyfileobj(reader, writer)


def copy_folder(source: str, target: str) -> None:
    in_parallel(lambda info: copy_file(join(source, info.name), join(target, info.name)), list_files(source))


def publish_folder(source: str, target: str, last: str = "saved_model.pb") -> None:
    """Copy a folder to a new place, so that a reader who finds the file `last` there finds all of it."""
    if not is_remote(target):
        with disk.new_folder(target) as staging:
            copy_folder(source, staging)
        return
    # A bucket cannot rename a finished folder into place.
    names = {info.name for info in list_files(source)}
    for group in (names - {last}, names & {last}):
        in_parallel(lambda name: _publish_file(join(source, name), join(target, name)), sorted(group))


def _publish_file(source: str, target: str) -> None:
    bucket = bucket_backend_for(target)
    if _in_same_object_store(source, target):
        is_published = bucket.copy(source, target, if_generation=ABSENT)
    else:
        with open_read(source) as file:
            is_published = bucket.upload(file, target, if_generation=ABSENT) is not None
    if not is_published:
        raise ShardlineError(f"{target}: something else has just published here. Run again.")


def local_copy(location: str) -> str:
    """A path on this machine with the same content. A bucket's objects are cached, and fetched again when changed."""
    if not is_remote(location):
        return location
    from shardline.core.storage.cloud import mirror

    return mirror.local_copy(location)


def local_selection(folder: str, files: Sequence[FileInfo]) -> str:
    """Like `local_copy`, but fetches only these files of the folder's listing."""
    if not is_remote(folder):
        return folder
    from shardline.core.storage.cloud import mirror

    return mirror.local_selection(folder, files)


def local_cache(location: str) -> str:
    """A folder on this machine to use in place of a cache that is too large or too busy for a bucket."""
    if not is_remote(location):
        return location
    from shardline.core.storage.cloud import mirror

    return mirror.cache_folder("stand-ins", location)


def staged(folder: str) -> AbstractContextManager[tuple[str, Callable[[], None]]]:
    """A local copy of `folder` to work in, and a function that starts uploading what changed, without waiting.

    Leaving the context uploads the rest and waits for it, also after an error.
    """
    if not is_remote(folder):
        return nullcontext((folder, lambda: None))
    from shardline.core.storage.cloud import mirror

    return mirror.staged(folder)
