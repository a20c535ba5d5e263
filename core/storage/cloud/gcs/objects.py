"""The back end for Google Cloud Storage: a `BucketBackend`."""

import base64
import io
import mimetypes
import uuid
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import IO, Any

from google.api_core.exceptions import NotFound, PreconditionFailed
from google.cloud.storage import Blob

from shardline.core.storage.backends import ABSENT, Generation
from shardline.core.storage.checksums import crc32c_of
from shardline.core.storage.cloud.gcs.client import (
    Restart,
    RetryPolicy,
    blob_at,
    bucket_of,
    explained,
    retry_if_corrupted,
)
from shardline.core.storage.cloud.gcs.uploads import MOST_BYTES_AT_ONCE, upload_in_chunks
from shardline.core.storage.cloud.listing import bucket_and_name, child_names, plain_files, prefix_of
from shardline.core.storage.cloud.ranges import RangeReader
from shardline.core.storage.cloud.transfers import in_parallel, uploaded_afterwards
from shardline.core.storage.file_info import FileInfo

_LISTED_FIELDS = "items(name,size,md5Hash,crc32c,contentEncoding),prefixes,nextPageToken"
_CHECKSUM_NOTE = "shardline-crc32c"


def _list_blobs(folder: str, **options: Any) -> Any:
    return bucket_of(folder).list_blobs(prefix=prefix_of(folder), fields=_LISTED_FIELDS, retry=RetryPolicy(), **options)


def _blob_with_metadata(location: str) -> Blob:
    with explained(location, "read"):
        blob = blob_at(location)
        blob.reload(retry=RetryPolicy())
        return blob


def _file_info(name: str, blob: Blob) -> FileInfo:
    # A gzip-encoded object is unpacked as it is read, so its stored hash is not that of its content.
    md5 = "" if blob.content_encoding == "gzip" else base64.b64decode(blob.md5_hash or "").hex()
    return FileInfo(name, blob.size, md5, blob.crc32c or "")


def _generation_number(generation: Generation | None) -> int | None:
    """A precondition as Cloud Storage takes it, where 0 means that the object must not exist."""
    if generation is None:
        return None
    return 0 if generation == ABSENT else int(generation)


def describe(location: str) -> FileInfo:
    name = location.rpartition("/")[2]
    return _file_info(name, _blob_with_metadata(location))


def generation(location: str) -> Generation:
    try:
        return str(_blob_with_metadata(location).generation)
    except FileNotFoundError:
        return ABSENT


def is_own(location: str) -> bool:
    blob = _blob_with_metadata(location)
    return (blob.metadata or {}).get(_CHECKSUM_NOTE, "") == blob.crc32c


def is_file(location: str) -> bool:
    _, name = bucket_and_name(location)
    if not name:
        return False
    try:
        # Some tools mark a folder with an empty object of the same name.
        return size(location) > 0 or not is_folder(location)
    except FileNotFoundError:
        return False


def is_folder(location: str) -> bool:
    with explained(location, "list"):
        has_objects = any(True for _ in _list_blobs(location, max_results=1))
    is_whole_bucket = not prefix_of(location)
    return has_objects or is_whole_bucket


def size(location: str) -> int:
    return describe(location).size


def children(folder: str) -> list[str]:
    with explained(folder, "list"):
        listing = _list_blobs(folder, delimiter="/")
        full_names = [blob.name for blob in listing]
        full_names.extend(listing.prefixes)  # complete only once all pages have been read
    return child_names(folder, full_names)


def list_files(folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
    prefix = prefix_of(folder)
    with explained(folder, "list"):
        listed = [_file_info(blob.name.removeprefix(prefix), blob) for blob in _list_blobs(folder)]
    return plain_files(folder, listed, exclude)


def download(location: str, file: IO[bytes]) -> None:
    with explained(location, "read"):
        retry_if_corrupted(lambda: _download_whole(blob_at(location), file))


def _download_whole(blob: Blob, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    retry = RetryPolicy(file.tell)
    try:
        blob.download_to_file(file, checksum="crc32c", retry=retry)
        if retry.has_failed:  # the library does not verify a download that it has resumed
            blob.reload(retry=RetryPolicy())
            file.seek(0)
            if crc32c_of(file) != blob.crc32c and blob.content_encoding != "gzip":
                raise Restart("what arrived does not have the object's CRC-32C")
    except NotFound:
        if file.tell():
            raise Restart("the object was replaced while it was being read") from None
        raise


def read_bytes(location: str) -> bytes:
    content = io.BytesIO()
    download(location, content)
    return content.getvalue()


def open_read(location: str) -> IO[bytes]:
    blob = _blob_with_metadata(location)
    if blob.size <= RangeReader.FIRST_READ or blob.content_encoding == "gzip":
        return io.BytesIO(read_bytes(location))
    return io.BufferedReader(RangeReader(int(blob.size), partial(_read_range, location, blob)))


def _read_range(location: str, blob: Blob, start: int, end: int) -> bytes:
    content = io.BytesIO()
    with explained(location, "read"):
        if end - start == blob.size:
            retry_if_corrupted(lambda: _download_whole(blob, content))
        else:  # the server has a checksum only of the whole object; records and images are verified by their readers
            blob.download_to_file(content, start=start, end=end - 1, checksum=None, retry=RetryPolicy(content.tell))
    return content.getvalue()


def upload(file: IO[bytes], location: str, if_generation: Generation | None = None) -> Generation | None:
    file.seek(0)
    crc32c = crc32c_of(file)
    length = file.tell()
    precondition = _generation_number(if_generation)

    def transfer() -> Generation:
        blob = blob_at(location)
        blob.content_type = mimetypes.guess_type(location)[0] or "application/octet-stream"
        blob.crc32c = crc32c  # for the server to check
        blob.metadata = {_CHECKSUM_NOTE: crc32c}
        if length > MOST_BYTES_AT_ONCE:
            return upload_in_chunks(blob, file, length, precondition)
        blob.upload_from_file(
            file, rewind=True, size=length, checksum=None, if_generation_match=precondition, retry=RetryPolicy()
        )
        return str(blob.generation)

    with explained(location, "write"), suppress(PreconditionFailed):
        return retry_if_corrupted(transfer)
    # A write that succeeded, but whose answer was lost, fails its own precondition when it is sent again.
    with suppress(FileNotFoundError):
        blob = _blob_with_metadata(location)
        if blob.crc32c == crc32c:
            return str(blob.generation)
    return None


def write_bytes(location: str, content: bytes) -> None:
    upload(io.BytesIO(content), location)


def create(location: str, content: bytes) -> bool:
    return upload(io.BytesIO(content), location, if_generation=ABSENT) is not None


def open_write(location: str) -> AbstractContextManager[IO[bytes]]:
    return uploaded_afterwards(location)


def copy(source: str, target: str, if_generation: Generation | None = None) -> bool:
    original = _blob_with_metadata(source)
    precondition = _generation_number(if_generation)
    with explained(target, "write"), suppress(PreconditionFailed):
        blob = blob_at(target)
        token = None
        while True:  # a large object takes several requests, each of which returns a token for the next
            token, _, _ = blob.rewrite(original, token, if_generation_match=precondition, retry=RetryPolicy())
            if not token:
                return True
    return describe(target).crc32c == original.crc32c


def delete(location: str, if_generation: Generation | None = None) -> None:
    # Not `bucket_and_name`, which would drop the last slash of a folder's marker.
    name = location.split("/", 3)[3]
    precondition = _generation_number(if_generation)
    with suppress(FileNotFoundError), explained(location, "delete"), suppress(PreconditionFailed):
        bucket_of(location).delete_blob(name, if_generation_match=precondition, retry=RetryPolicy())


def remove(location: str) -> None:
    bucket, own_name = bucket_and_name(location)
    with explained(location, "list"):
        names_below = [blob.name for blob in _list_blobs(location)]
    in_parallel(delete, [f"gs://{bucket}/{name}" for name in [own_name, *names_below] if name])


def require_writable(folder: str, fix: str) -> None:
    """`fix` is not used, because `explained` has a better one for each of Cloud Storage's failures."""
    probe = f"{folder}/.{uuid.uuid4().hex}.partial"
    write_bytes(probe, b"")
    delete(probe)
