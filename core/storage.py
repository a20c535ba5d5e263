"""Every read and write of a data set or a root. Locations are strings, so that they can travel between stages."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from shardline.core.errors import bad_input


@dataclass(frozen=True, slots=True)
class FileInfo:
    name: str  # relative to the listed folder, with forward slashes
    size: int


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a user's path that means the same in every stage's process."""
    location = os.fspath(location)
    if "://" in location:
        raise bad_input(location, "only local paths are supported", "Copy it to a local folder or a mounted volume.")
    return os.path.abspath(os.path.expanduser(location))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *(name for name in names if name)])


def is_file(location: str) -> bool:
    return os.path.isfile(location)


def is_folder(location: str) -> bool:
    return os.path.isdir(location)


def size(location: str) -> int:
    return os.path.getsize(location)


def children(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if is_folder(folder) else []


def list_files(folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
    """All files below `folder` in name order, following links but entering no folder twice."""
    seen = {os.path.realpath(location) for location in exclude} | {os.path.realpath(folder)}
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        fresh = []
        for name in sorted(folders):
            real = os.path.realpath(os.path.join(parent, name))
            if real not in seen:
                seen.add(real)
                fresh.append(name)
        folders[:] = fresh
        prefix = Path(parent).relative_to(folder).parts
        for name in names:
            path = os.path.join(parent, name)
            if os.path.isfile(path):
                found.append(FileInfo("/".join([*prefix, name]), os.path.getsize(path)))
    return sorted(found, key=lambda info: info.name)


def open_read(location: str) -> IO[bytes]:
    return open(location, "rb")


def read_bytes(location: str) -> bytes:
    with open_read(location) as file:
        return file.read()


def _temporary_name(location: str) -> str:
    folder = os.path.dirname(location) or "."
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".{uuid.uuid4().hex}.partial")


@contextmanager
def open_write(location: str) -> Iterator[IO[bytes]]:
    """A file that appears whole, or not at all."""
    temporary = _temporary_name(location)
    try:
        with open(temporary, "wb") as file:
            yield file
        os.replace(temporary, location)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def write_bytes(location: str, content: bytes) -> None:
    with open_write(location) as file:
        file.write(content)


def copy_file(source: str, target: str) -> None:
    with open_read(source) as reader, open_write(target) as writer:
        shutil.copyfileobj(reader, writer)


def copy_folder(source: str, target: str) -> None:
    for info in list_files(source):
        copy_file(join(source, info.name), join(target, info.name))


def publish_folder(source: str, target: str) -> None:
    """Copy a folder so that no reader ever sees a part of it."""
    staging = _temporary_name(os.path.dirname(target))  # not beside the target, where a server would notice it
    try:
        copy_folder(source, staging)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(staging, target)
    finally:
        remove(staging)


@contextmanager
def lock(location: str) -> Iterator[None]:
    """Wait until no other process holds this lock. The system releases it if its holder dies."""
    from filelock import FileLock

    with FileLock(f"{location}.lock"):
        yield


def remove(location: str) -> None:
    """Delete a file or a whole folder, if it is there."""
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
        raise bad_input(folder, f"cannot write to this folder ({error.strerror})", fix) from error
