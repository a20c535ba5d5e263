"""The back end for S3. An object's ETag is its generation.

It asks of a server only conditional PUT requests. MinIO, for one, ignores a condition on a copy or a deletion.
"""

import io
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import IO, Any, TypeVar

from shardline.core.errors import ShardlineError, bad_input
from shardline.core.storage.cloud.bucket import (
    Bucket,
    Head,
    PreconditionFailed,
    bucket_and_name,
    folders_of,
    prefix_of,
    probe_in,
)
from shardline.core.storage.cloud.s3.client import Corrupted, NotSupported, address, send
from shardline.core.storage.cloud.s3.uploads import checksum_note, kept_crc32c, put
from shardline.core.storage.file_info import ABSENT, FileInfo, Generation, crc32c_of

PAGE_SIZE = 1000

Result = TypeVar("Result")

_buckets_that_obey_conditions: set[str] = set()


class S3(Bucket):
    def head(self, location: str) -> Head:
        answer = send(location, "read", lambda client: client.head_object(**address(location), ChecksumMode="ENABLED"))
        info = _file_info(location.rpartition("/")[2], answer["ContentLength"], answer)
        _, noted = checksum_note(answer)
        return Head(info, info.etag, is_own=bool(noted) and noted == info.crc32c)

    def _list(self, folder: str, delimiter: str = "", first_only: bool = False) -> Iterator[FileInfo]:
        bucket, _ = bucket_and_name(folder)
        prefix = prefix_of(folder)
        arguments = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": 1 if first_only else PAGE_SIZE}
        if delimiter:
            arguments["Delimiter"] = delimiter
        while True:
            page = send(folder, "list", lambda client: client.list_objects_v2(**arguments))
            for entry in page.get("Contents", []):
                yield _file_info(entry["Key"].removeprefix(prefix), entry["Size"], entry)
            for subfolder in page.get("CommonPrefixes", []):
                yield FileInfo(subfolder["Prefix"].removeprefix(prefix), 0)
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def download(self, location: str, file: IO[bytes]) -> None:
        info = FileInfo("", 0)

        def request(client: Any) -> None:
            nonlocal info
            if 0 < file.tell() < info.size:
                _append_range(client, location, info, file, 0, info.size)
            else:
                file.seek(0)
                file.truncate()
                answer = client.get_object(**address(location), ChecksumMode="ENABLED")
                info = _file_info("", answer["ContentLength"], answer)
                with closing(answer["Body"]) as body:
                    shutil.copyfileobj(body, file)
            _verify(file, info)

        file.seek(0)
        try:
            send(location, "read", request, file.tell)
        except PreconditionFailed:  # the object was replaced while the connection was down
            self.download(location, file)

    def _read_range(self, location: str, head: Head, start: int, end: int) -> bytes:
        content = io.BytesIO()

        def request(client: Any) -> None:
            _append_range(client, location, head.info, content, start, end)
            # The server has a checksum only of the whole object. Records and images are verified by their readers.
            if end - start == head.info.size:
                _verify(content, head.info)

        try:
            send(location, "read", request, content.tell)
        except PreconditionFailed:
            raise ShardlineError(f"{location}: the object was replaced while it was being read. Run again.") from None
        return content.getvalue()

    def _put(self, file: IO[bytes], location: str, if_generation: Generation | None) -> Generation:
        if if_generation is None:
            return put(file, location)
        self._require_conditional_writes(location)
        try:
            if if_generation == ABSENT:
                return put(file, location, IfNoneMatch="*")
            return self._if_match(location, if_generation, partial(put, file, location))
        except FileNotFoundError:  # how S3 answers an If-Match where there is no object
            raise PreconditionFailed from None

    def delete(self, location: str, if_generation: Generation | None = None) -> None:
        def request(**condition: str) -> None:
            send(location, "delete", lambda client: client.delete_object(**address(location), **condition))

        with suppress(FileNotFoundError, PreconditionFailed):
            if if_generation is not None:
                with suppress(NotSupported):  # the generation has just been compared, which then has to do
                    self._if_match(location, if_generation, request)
                    return
            request()

    def remove(self, location: str) -> None:
        """SeaweedFS has real folders, and would go on listing the empty ones."""
        bucket, _ = bucket_and_name(location)
        prefix = prefix_of(location)
        names = self._delete_all(location)
        for folder in sorted(folders_of(prefix + name for name in names), reverse=True):
            if f"{folder}/".startswith(prefix):
                self.delete(f"s3://{bucket}/{folder}/")

    def _if_match(self, location: str, etag: str, request: Callable[..., Result]) -> Result:
        """Make a request on the condition that the object has this ETag, or raise PreconditionFailed.

        Cloudflare R2 takes the ETag only in quotes, and Ceph and DigitalOcean answer 412 to those.
        """
        spellings = [f'"{etag}"', etag]
        while self.generation(location) == etag:  # some releases of MinIO ignore If-Match where there is no object
            if not spellings:
                raise NotSupported(f"{location}: this server refuses an If-Match that holds. Upgrade it.")
            with suppress(PreconditionFailed):
                return request(IfMatch=spellings.pop(0))
        raise PreconditionFailed

    def _require_conditional_writes(self, location: str) -> None:
        """Older servers silently ignore the condition, and would give one lock or version number to two runs."""
        bucket, _ = bucket_and_name(location)
        if bucket in _buckets_that_obey_conditions:
            return
        probe = probe_in(location.rpartition("/")[0])
        etag = put(io.BytesIO(b"first"), probe)
        try:
            with suppress(NotSupported):
                with suppress(PreconditionFailed):  # after a lost answer
                    self._if_match(probe, etag, partial(put, io.BytesIO(b"renewed"), probe))
                put(io.BytesIO(b"second"), probe, IfNoneMatch="*")
        except PreconditionFailed:
            _buckets_that_obey_conditions.add(bucket)
            return
        finally:
            self.delete(probe)
        cause = "this server ignores conditional writes or refuses them, and locks and version numbers need them"
        raise bad_input(f"s3://{bucket}", cause, "Upgrade the server, or keep the root elsewhere. DATA may stay there.")


def _file_info(name: str, size: int, metadata: dict[str, Any]) -> FileInfo:
    # An ETag is the MD5 unless the object came in parts. Encryption with KMS gives one that only looks like an MD5,
    # and so matches no content: the object is then read, as if it had changed.
    etag = metadata["ETag"].strip('"')
    md5 = etag if re.fullmatch(r"[0-9a-f]{32}", etag) else ""
    return FileInfo(name, size, md5, kept_crc32c(metadata), etag)


def _append_range(client: Any, location: str, info: FileInfo, file: IO[bytes], start: int, end: int) -> None:
    """Download what `file` still lacks of a range. Servers disagree about If-Match, so the ETag is compared here."""
    answer = client.get_object(**address(location), Range=f"bytes={start + file.tell()}-{end - 1}")
    with closing(answer["Body"]) as body:
        if answer["ETag"].strip('"') != info.etag:
            raise PreconditionFailed
        shutil.copyfileobj(body, file)


def _verify(file: IO[bytes], info: FileInfo) -> None:
    """Empty the file, so that the download starts again, if it is not the object."""
    if file.tell() != info.size or (info.crc32c and info.crc32c != crc32c_of(file)):
        file.seek(0)
        file.truncate()
        raise Corrupted
