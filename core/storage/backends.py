"""The kinds of bucket, and which one serves a location.

To add a kind of bucket, write a subclass of `Bucket` and give it an entry in `BUCKET_BACKENDS`. Locks, local copies
and publishing need no further code. tests/core/storage/test_backends.py checks how every back end behaves.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shardline.core.storage.cloud.bucket import Bucket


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


def bucket_at(location: str) -> "Bucket | None":
    return bucket_backend_for(location) if bucket_scheme(location) else None
