"""What a storage back end provides, and which one serves a location.

A back end is a module. To add one, write a module with the functions of `BucketBackend` and give it an entry in
`BUCKET_BACKENDS`. Locks, local copies and publishing are built on those functions, so they need no further code.
mypy checks the module against the protocol, and tests/core/storage/test_backends.py checks how it behaves.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import IO, Protocol

from shardline.core.storage import disk
from shardline.core.storage.file_info import FileInfo

# An opaque token that changes whenever an object is given new content.
Generation = str
ABSENT: Generation = ""  # the generation of an object that does not exist


class Backend(Protocol):
    """Files and folders. The functions of the same names in `core.storage` say what each must do."""

    def is_file(self, location: str) -> bool: ...

    def is_folder(self, location: str) -> bool: ...

    def size(self, location: str) -> int: ...

    def children(self, folder: str) -> list[str]: ...

    def list_files(self, folder: str, exclude: Collection[str] = ()) -> list[FileInfo]: ...

    def open_read(self, location: str) -> IO[bytes]: ...

    def read_bytes(self, location: str) -> bytes: ...

    def open_write(self, location: str) -> AbstractContextManager[IO[bytes]]: ...

    def write_bytes(self, location: str, content: bytes) -> None: ...

    def create(self, location: str, content: bytes) -> bool: ...

    def remove(self, location: str) -> None: ...

    def require_writable(self, folder: str, fix: str) -> None: ...


class BucketBackend(Backend, Protocol):
    """An object store. It has no renames and no locks, so conditional writes take their place.

    A missing object raises FileNotFoundError. Every other failure raises ShardlineError and never OSError, because
    readers skip a file that raises OSError, and an outage must not make them skip anything.
    """

    def describe(self, location: str) -> FileInfo:
        """The entry that the object has in a listing of its folder, with its CRC-32C if the bucket keeps one."""

    def generation(self, location: str) -> Generation:
        """The object's current generation, or ABSENT."""

    def is_own(self, location: str) -> bool:
        """Whether the object's content is what Shardline uploaded, by the checksum that `upload` notes on it."""

    def download(self, location: str, file: IO[bytes]) -> None:
        """Replace the content of `file`, which is also readable, with the object's."""

    def upload(self, file: IO[bytes], location: str, if_generation: Generation | None = None) -> Generation | None:
        """Store all of `file` and return the new generation, or None if the object is not at `if_generation`.

        An object that already has this content counts as written, so that a repeated request succeeds.
        """

    def copy(self, source: str, target: str, if_generation: Generation | None = None) -> bool:
        """Copy within the store. False if the target is not at `if_generation` and has other content."""

    def delete(self, location: str, if_generation: Generation | None = None) -> None:
        """Delete one object. Do nothing if it is missing or not at `if_generation`."""


def _cloud_storage() -> BucketBackend:
    from shardline.core.storage.cloud.gcs import objects

    return objects


def _s3() -> BucketBackend:
    from shardline.core.storage.cloud.s3 import objects

    return objects


# By URL scheme. Each entry imports its module on first use: Google's client alone takes a third of a second to import.
BUCKET_BACKENDS: dict[str, Callable[[], BucketBackend]] = {"gs": _cloud_storage, "s3": _s3}


def bucket_scheme(location: str) -> str | None:
    """The scheme of a location in a bucket, such as "gs". None for a local path."""
    scheme, separator, _ = location.partition("://")
    return scheme if separator and scheme in BUCKET_BACKENDS else None


def in_same_object_store(first: str, second: str) -> bool:
    """Whether one back end serves both locations, and so can copy from one to the other."""
    scheme = bucket_scheme(first)
    return scheme is not None and scheme == bucket_scheme(second)


def bucket_backend_for(location: str) -> BucketBackend:
    scheme = bucket_scheme(location)
    if scheme is None:
        raise ValueError(f"{location} is not in a bucket")
    return BUCKET_BACKENDS[scheme]()


def backend_for(location: str) -> Backend:
    if bucket_scheme(location):
        return bucket_backend_for(location)
    return disk
