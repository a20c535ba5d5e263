"""The back end for local files and mounted volumes: a `Backend`, with file locks and atomic renames besides."""

import errno
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from shardline.core.errors import bad_input, full_disk
from shardline.core.storage.file_info import FileInfo


def user_cache(*names: str) -> str:
    """A path in Shardline's part of this user's cache folder."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return os.path.join(cache_home, "shardline", *names)


def is_file(location: str) -> bool:
    return os.path.isfile(location)


def is_folder(location: str) -> bool:
    return os.path.isdir(location)


def size(location: str) -> int:
    return os.path.getsize(location)


def children(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if is_folder(folder) else []


def list_files(folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
    """Follows links, but enters no folder twice."""
    seen = {os.path.realpath(location) for location in exclude} | {os.path.realpath(folder)}
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        unseen = []
        for name in sorted(folders):
            real_path = os.path.realpath(os.path.join(parent, name))
            if real_path not in seen:
                seen.add(real_path)
                unseen.append(name)
        folders[:] = unseen  # os.walk enters only these
        prefix = Path(parent).relative_to(folder).parts
        for name in names:
            path = os.path.join(parent, name)
            with suppress(FileNotFoundError):  # another run may be cleaning
                if os.path.isfile(path):
                    found.append(FileInfo("/".join([*prefix, name]), os.path.getsize(path)))
    return sorted(found, key=lambda info: info.name)


def open_read(location: str) -> IO[bytes]:
    return open(location, "rb")


def read_bytes(location: str) -> bytes:
    with open_read(location) as file:
        return file.read()


def _temporary_name(location: str) -> str:
    """An unused hidden name beside `location`, whose folder is created if it is missing."""
    folder = os.path.dirname(location) or "."
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".{uuid.uuid4().hex}.partial")


def is_temporary(name: str) -> bool:
    """Whether a file has the kind of name that `open_write` gives it until it is whole."""
    return re.fullmatch(r"\.[0-9a-f]{32}\.partial", name) is not None


@contextmanager
def open_write(location: str) -> Iterator[IO[bytes]]:
    temporary = _temporary_name(location)
    try:
        with open(temporary, "w+b") as file:
            yield file
        os.replace(temporary, location)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def write_bytes(location: str, content: bytes) -> None:
    with open_write(location) as file:
        file.write(content)


def create(location: str, content: bytes) -> bool:
    temporary = _temporary_name(location)
    write_bytes(temporary, content)
    try:
        os.link(temporary, location)  # unlike a rename, this fails if the name is taken
    except FileExistsError:
        return False
    except OSError:  # some mounted volumes have no hard links; there only the caller's lock keeps writers apart
        if is_file(location):
            return False
        os.replace(temporary, location)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return True


@contextmanager
def new_folder(target: str) -> Iterator[str]:
    """A hidden folder to fill, which then becomes `target` in one rename."""
    staging = _temporary_name(os.path.dirname(target))  # not beside the target, where a server would notice it
    try:
        yield staging
        for info in list_files(staging):  # without fsync, a power cut could leave names without content
            with open(os.path.join(staging, info.name), "rb") as file:
                os.fsync(file.fileno())
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(staging, target)
    finally:
        remove(staging)


@contextmanager
def lock(location: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A file lock, which the operating system releases if its holder dies."""
    from filelock import FileLock, Timeout

    file_lock = FileLock(f"{location}.lock")
    try:
        held = file_lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        held = file_lock.acquire()
    with held:
        yield


def remove(location: str) -> None:
    if is_folder(location):
        shutil.rmtree(location)
    else:
        Path(location).unlink(missing_ok=True)


def require_writable(folder: str, fix: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise full_disk(folder) from error
        raise bad_input(folder, f"cannot write to this folder ({error.strerror})", fix) from error
