"""Files and folders in an object store, where a folder is only a prefix that objects' names share."""

import io
import mimetypes
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Literal, NamedTuple

from shardline.core.parallel.overlap import in_parallel
from shardline.core.storage.cloud.ranges import RangeReader
from shardline.core.storage.file_info import ABSENT, FileInfo, Generation, crc32c_of

MAX_BYTES_IN_MEMORY = 16 * 2**20  # a larger object waits for its upload in a temporary file

Action = Literal["read", "list", "write", "delete"]


class PreconditionFailed(Exception):
    """The object is not at the generation that the request named."""


class Head(NamedTuple):
    """An object's metadata."""

    info: FileInfo  # as in a listing of its folder, with its CRC-32C if the bucket keeps one
    generation: Generation
    is_own: bool  # whether the content is what Shardline uploaded, by the checksum that it notes on the object
    has_ranges: bool = True  # one that is unpacked as it is read has none


class Bucket(ABC):
    """A `Backend` on an object store. That has no renames and no locks, so conditional writes take their place.

    A missing object raises FileNotFoundError. Every other failure raises ShardlineError and never OSError, because
    readers skip a file that raises OSError, and an outage must not make them skip anything.
    """

    @abstractmethod
    def head(self, location: str) -> Head: ...

    @abstractmethod
    def download(self, location: str, file: IO[bytes]) -> None:
        """Replace the content of `file`, which is also readable, with the object's."""

    @abstractmethod
    def delete(self, location: str, if_generation: Generation | None = None) -> None:
        """Delete one object. Do nothing if it is missing or not at `if_generation`."""

    @abstractmethod
    def _list(self, folder: str, delimiter: str = "", first_only: bool = False) -> Iterable[FileInfo]:
        """The objects below the folder, named from it. With a delimiter, its subfolders stand for what they hold."""

    @abstractmethod
    def _read_range(self, location: str, head: Head, start: int, end: int) -> bytes:
        """The bytes before `end`, of the generation that `head` describes."""

    @abstractmethod
    def _put(self, file: IO[bytes], location: str, if_generation: Generation | None) -> Generation:
        """Store all of `file`, or raise PreconditionFailed."""

    def generation(self, location: str) -> Generation:
        try:
            return self.head(location).generation
        except FileNotFoundError:
            return ABSENT

    def stored_crc32c(self, folder: str, info: FileInfo) -> str:
        """The checksum that the bucket keeps for a file of its listing, or nothing. S3 tells it only when asked."""
        return info.crc32c or self.head(f"{folder.rstrip('/')}/{info.name}").info.crc32c

    def size(self, location: str) -> int:
        return self.head(location).info.size

    def is_file(self, location: str) -> bool:
        try:
            # Some tools mark a folder with an empty object of the same name.
            return bool(prefix_of(location)) and (self.size(location) > 0 or not self.is_folder(location))
        except FileNotFoundError:
            return False

    def is_folder(self, location: str) -> bool:
        has_objects = any(self._list(location, first_only=True))
        is_whole_bucket = not prefix_of(location)
        return has_objects or is_whole_bucket

    def children(self, folder: str) -> list[str]:
        return sorted({info.name.rstrip("/") for info in self._list(folder, delimiter="/")} - {""})

    def list_files(self, folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
        listed = list(self._list(folder))
        subfolders = folders_of(info.name for info in listed)
        top = folder.rstrip("/") + "/"
        excluded = tuple(location.removeprefix(top) + "/" for location in exclude if location.startswith(top))
        return sorted(info for info in listed if _is_file(info, subfolders) and not info.name.startswith(excluded))

    def read_bytes(self, location: str) -> bytes:
        content = io.BytesIO()
        self.download(location, content)
        return content.getvalue()

    def open_read(self, location: str) -> IO[bytes]:
        head = self.head(location)
        if head.info.size <= RangeReader.FIRST_READ or not head.has_ranges:
            return io.BytesIO(self.read_bytes(location))
        return io.BufferedReader(RangeReader(head.info.size, partial(self._read_range, location, head)))

    def upload(self, file: IO[bytes], location: str, if_generation: Generation | None = None) -> Generation | None:
        """Store all of `file` and return the new generation, or None if the object is not at `if_generation`."""
        with suppress(PreconditionFailed):
            return self._put(file, location, if_generation)
        # A write that succeeded, but whose answer was lost, fails its own precondition when it is sent again.
        with suppress(FileNotFoundError):
            head = self.head(location)
            if crc32c_of(file) == (head.info.crc32c or crc32c_of(self.open_read(location))):
                return head.generation
        return None

    def write_bytes(self, location: str, content: bytes) -> None:
        self.upload(io.BytesIO(content), location)

    def create(self, location: str, content: bytes) -> bool:
        return self.upload(io.BytesIO(content), location, if_generation=ABSENT) is not None

    @contextmanager
    def open_write(self, location: str) -> Iterator[IO[bytes]]:
        with tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as file:
            yield file
            self.upload(file, location)

    def copy(self, source: str, target: str, if_generation: Generation | None = None) -> bool:
        """False if the target is not at `if_generation` and has other content.

        It goes through this machine, which keeps both the condition and the checksum on any server.
        """
        with tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as file:
            self.download(source, file)
            return self.upload(file, target, if_generation) is not None

    def remove(self, location: str) -> None:
        self._delete_all(location)

    def _delete_all(self, location: str) -> list[str]:
        """Delete the object and all below it, and return the names of those."""
        top = location.rstrip("/")
        names = [info.name for info in self._list(top)]
        itself = [top] if prefix_of(top) else []
        in_parallel(self.delete, [*itself, *(f"{top}/{name}" for name in names)])
        return names

    def require_writable(self, folder: str, fix: str) -> None:
        """`fix` is not used, because each of a bucket's failures has a better one."""
        probe = probe_in(folder)
        self.write_bytes(probe, b"")
        self.delete(probe)


def bucket_and_name(location: str) -> tuple[str, str]:
    """A folder's marker keeps its last slash."""
    bucket, _, name = location.partition("://")[2].partition("/")
    return bucket, name


def prefix_of(folder: str) -> str:
    """How the names of the folder's objects start. Empty for a whole bucket."""
    _, name = bucket_and_name(folder.rstrip("/"))
    return f"{name}/" if name else ""


def probe_in(folder: str) -> str:
    return f"{folder}/.{uuid.uuid4().hex}.partial"


def content_type(location: str) -> str:
    return mimetypes.guess_type(location)[0] or "application/octet-stream"


def folders_of(names: Iterable[str]) -> set[str]:
    """Every folder that the names pass through: "a" and "a/b" for "a/b/c"."""
    folders = set()
    for name in names:
        while "/" in name:
            name = name.rpartition("/")[0]
            folders.add(name)
    return folders


def _is_file(info: FileInfo, folders: set[str]) -> bool:
    marks_a_folder = not info.size and (info.name in folders or info.name.endswith("_$folder$"))
    # An empty part also marks a folder, and dots would lead out of a folder that this one is copied to.
    return not marks_a_folder and {"", ".", ".."}.isdisjoint(info.name.split("/"))
