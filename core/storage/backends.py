"""What a storage back end provides, and which one serves a location.

To add a kind of bucket, write a subclass of `Bucket` and give it an entry in `BUCKET_BACKENDS`. Locks, local copies
and publishing need no further code. tests/core/storage/test_backends.py checks how every back end behaves.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import IO, TYPE_CHECKING, Protocol

from shardline.core.storage import disk
from shardline.core.storage.file_info import FileInfo

if TYPE_CHECKING:
    from shardline.core.storage.cloud.bucket import Bucket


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


def _cloud_storage() -> "Bucket":
    from shardline.core.storage.cloud.gcs.objects import CloudStorage

    return CloudStorage()


def _s3() -> "Bucket":
    from shardline.core.storage.cloud.s3.objects import S3

    return S3()


# By URL scheme. Each entry imports its module on first use: Google's client alone takes a third of a second to import.
BUCKET_BACKENDS: dict[str, Callable[[], "Bucket"]] = {"gs": _cloud_storage, "s3": _s3}


def bucket_scheme(location: str) -> str | None:
    """The scheme of a location in a bucket, such as "gs". None for a local path."""
    scheme, separator, _ = location.partition("://")
    return scheme if separator and scheme in BUCKET_BACKENDS else None


def bucket_backend_for(location: str) -> "Bucket":
    return BUCKET_BACKENDS[location.partition("://")[0]]()


def backend_for(location: str) -> Backend:
    if bucket_scheme(location):
        return bucket_backend_for(location)
    return disk
