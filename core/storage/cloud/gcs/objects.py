"""The back end for Google Cloud Storage."""

import base64
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from google.api_core.exceptions import NotFound
from google.cloud.storage import Blob

from shardline.core.storage.cloud.bucket import Bucket, Head, PreconditionFailed, content_type, prefix_of
from shardline.core.storage.cloud.gcs.client import (
    Restart,
    RetryPolicy,
    blob_at,
    bucket_of,
    explained,
    retry_if_corrupted,
)
from shardline.core.storage.cloud.gcs.uploads import MOST_BYTES_AT_ONCE, upload_in_chunks
from shardline.core.storage.file_info import ABSENT, FileInfo, Generation, crc32c_of

_LISTED_FIELDS = "items(name,size,md5Hash,crc32c,contentEncoding),prefixes,nextPageToken"
_CHECKSUM_NOTE = "shardline-crc32c"


class CloudStorage(Bucket):
    def head(self, location: str) -> Head:
        with explained(location, "read"):
            blob = blob_at(location)
            blob.reload(retry=RetryPolicy())
        info = _file_info(location.rpartition("/")[2], blob)
        is_own = (blob.metadata or {}).get(_CHECKSUM_NOTE, "") == blob.crc32c
        return Head(info, str(blob.generation), is_own, has_ranges=blob.content_encoding != "gzip")

    def _list(self, folder: str, delimiter: str = "", first_only: bool = False) -> Iterator[FileInfo]:
        prefix = prefix_of(folder)
        with explained(folder, "list"):
            listing = bucket_of(folder).list_blobs(
                prefix=prefix,
                delimiter=delimiter or None,
                max_results=1 if first_only else None,
                fields=_LISTED_FIELDS,
                retry=RetryPolicy(),
            )
            for blob in listing:
                yield _file_info(blob.name.removeprefix(prefix), blob)
        for subfolder in listing.prefixes:  # complete only once all pages have been read
            yield FileInfo(subfolder.removeprefix(prefix), 0)

    def download(self, location: str, file: IO[bytes]) -> None:
        with explained(location, "read"):
            retry_if_corrupted(lambda: _download_whole(blob_at(location), file))

    def _read_range(self, location: str, head: Head, start: int, end: int) -> bytes:
        content = io.BytesIO()
        with explained(location, "read"):
            blob = blob_at(location, int(head.generation))
            if end - start == head.info.size:
                retry_if_corrupted(lambda: _download_whole(blob, content))
            else:  # the server has a checksum only of the whole object; readers verify records and images
                blob.download_to_file(content, start=start, end=end - 1, checksum=None, retry=RetryPolicy(content.tell))
        return content.getvalue()

    def _put(self, file: IO[bytes], location: str, if_generation: Generation | None) -> Generation:
        crc32c = crc32c_of(file)
        length = file.tell()
        precondition = _generation_number(if_generation)

        def transfer() -> Generation:
            blob = blob_at(location)
            blob.content_type = content_type(location)
            blob.crc32c = crc32c  # for the server to check
            blob.metadata = {_CHECKSUM_NOTE: crc32c}
            if length > MOST_BYTES_AT_ONCE:
                return upload_in_chunks(blob, file, length, precondition)
            blob.upload_from_file(
                file, rewind=True, size=length, checksum=None, if_generation_match=precondition, retry=RetryPolicy()
            )
            return str(blob.generation)

        with explained(location, "write"):
            return retry_if_corrupted(transfer)

    def copy(self, source: str, target: str, if_generation: Generation | None = None) -> bool:
        """On the server."""
        head = self.head(source)
        precondition = _generation_number(if_generation)
        with suppress(PreconditionFailed), explained(target, "write"):
            original = blob_at(source, int(head.generation))
            blob = blob_at(target)
            token = None
            while True:  # a large object takes several requests, each of which returns a token for the next
                token, _, _ = blob.rewrite(original, token, if_generation_match=precondition, retry=RetryPolicy())
                if not token:
                    return True
        return self.head(target).info.crc32c == head.info.crc32c

    def delete(self, location: str, if_generation: Generation | None = None) -> None:
        with suppress(FileNotFoundError, PreconditionFailed), explained(location, "delete"):
            blob_at(location).delete(if_generation_match=_generation_number(if_generation), retry=RetryPolicy())


def _file_info(name: str, blob: Blob) -> FileInfo:
    # A gzip-encoded object is unpacked as it is read, so its stored hash is not that of its content.
    md5 = "" if blob.content_encoding == "gzip" else base64.b64decode(blob.md5_hash or "").hex()
    return FileInfo(name, blob.size, md5, blob.crc32c or "")


def _generation_number(generation: Generation | None) -> int | None:
    """A precondition as Cloud Storage takes it, where 0 means that the object must not exist."""
    if generation is None:
        return None
    return 0 if generation == ABSENT else int(generation)


def _download_whole(blob: Blob, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    retry = RetryPolicy(file.tell)
    try:
        blob.download_to_file(file, checksum="crc32c", retry=retry)
        if retry.has_failed:  # the library does not verify a download that it has resumed
            blob.reload(retry=RetryPolicy())
            if crc32c_of(file) != blob.crc32c and blob.content_encoding != "gzip":
                raise Restart("what arrived does not have the object's CRC-32C")
    except NotFound:
        if file.tell():
            raise Restart("the object was replaced while it was being read") from None
        raise
