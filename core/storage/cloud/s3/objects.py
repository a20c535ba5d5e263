"""The back end for S3: a `BucketBackend`. An object's ETag is its generation.

It asks of a server only conditional PUT requests. MinIO, for one, ignores a condition on a copy or a deletion.
"""

import io
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from typing import IO, Any, TypeVar

from shardline.core.errors import ShardlineError, bad_input
from shardline.core.storage.backends import ABSENT, Generation
from shardline.core.storage.checksums import crc32c_of
from shardline.core.storage.cloud.listing import bucket_and_name, child_names, folders_of, plain_files, prefix_of
from shardline.core.storage.cloud.ranges import RangeReader
from shardline.core.storage.cloud.s3.client import Corrupted, NotSupported, PreconditionFailed, address, send
from shardline.core.storage.cloud.s3.uploads import checksum_note, kept_crc32c, put
from shardline.core.storage.cloud.transfers import MAX_BYTES_IN_MEMORY, in_parallel, uploaded_afterwards
from shardline.core.storage.file_info import FileInfo

PAGE_SIZE = 1000

Result = TypeVar("Result")

_buckets_that_obey_conditions: set[str] = set()


def _page(folder: str, **options: Any) -> dict[str, Any]:
    bucket, _ = bucket_and_name(folder)
    arguments = {"Bucket": bucket, "Prefix": prefix_of(folder), "MaxKeys": PAGE_SIZE} | options
    return send(folder, "list", lambda client: client.list_objects_v2(**arguments))


def _entries(folder: str, **options: Any) -> Iterator[dict[str, Any]]:
    """The objects below the folder. With a Delimiter, its subfolders are entries too."""
    while True:
        page = _page(folder, **options)
        yield from page.get("Contents", [])
        for subfolder in page.get("CommonPrefixes", []):
            yield {"Key": subfolder["Prefix"]}
        if not page.get("IsTruncated"):
            return
        options["ContinuationToken"] = page["NextContinuationToken"]


def _file_info(name: str, size: int, metadata: dict[str, Any]) -> FileInfo:
    # An ETag is the MD5 unless the object came in parts. Encryption with KMS gives one that only looks like an MD5,
    # and so matches no content: the object is then read, as if it had changed.
    etag = metadata["ETag"].strip('"')
    md5 = etag if re.fullmatch(r"[0-9a-f]{32}", etag) else ""
    return FileInfo(name, size, md5, kept_crc32c(metadata), etag)


def _head(location: str) -> dict[str, Any]:
    return send(location, "read", lambda client: client.head_object(**address(location), ChecksumMode="ENABLED"))


def describe(location: str) -> FileInfo:
    head = _head(location)
    return _file_info(location.rpartition("/")[2], head["ContentLength"], head)


def is_own(location: str) -> bool:
    head = _head(location)
    _, noted = checksum_note(head)
    return bool(noted) and noted == kept_crc32c(head)


def generation(location: str) -> Generation:
    try:
        return describe(location).etag
    except FileNotFoundError:
        return ABSENT


def is_file(location: str) -> bool:
    if not prefix_of(location):
        return False
    try:
        # Some tools mark a folder with an empty object of the same name.
        return size(location) > 0 or not is_folder(location)
    except FileNotFoundError:
        return False


def is_folder(location: str) -> bool:
    has_objects = any(_entries(location, MaxKeys=1))
    is_whole_bucket = not prefix_of(location)
    return has_objects or is_whole_bucket


def size(location: str) -> int:
    return describe(location).size


def children(folder: str) -> list[str]:
    return child_names(folder, [entry["Key"] for entry in _entries(folder, Delimiter="/")])


def list_files(folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
    prefix = prefix_of(folder)
    listed = [_file_info(entry["Key"].removeprefix(prefix), entry["Size"], entry) for entry in _entries(folder)]
    return plain_files(folder, listed, exclude)


def download(location: str, file: IO[bytes]) -> None:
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
        download(location, file)


def _append_range(client: Any, location: str, info: FileInfo, file: IO[bytes], start: int, end: int) -> None:
    """Download what `file` still lacks of a range. Servers disagree about If-Match, so the ETag is compared here."""
    answer = client.get_object(**address(location), Range=f"bytes={start + file.tell()}-{end - 1}")
    with closing(answer["Body"]) as body:
        if answer["ETag"].strip('"') != info.etag:
            raise PreconditionFailed
        shutil.copyfileobj(body, file)


def _verify(file: IO[bytes], info: FileInfo) -> None:
    """Empty the file, so that the download starts again, if it is not the object."""
    length = file.tell()
    file.seek(0)
    if length != info.size or (info.crc32c and info.crc32c != crc32c_of(file)):
        file.seek(0)
        file.truncate()
        raise Corrupted


def read_bytes(location: str) -> bytes:
    content = io.BytesIO()
    download(location, content)
    return content.getvalue()


def open_read(location: str) -> IO[bytes]:
    info = describe(location)
    if info.size <= RangeReader.FIRST_READ:
        return io.BytesIO(read_bytes(location))
    return io.BufferedReader(RangeReader(info.size, partial(_read_range, location, info)))


def _read_range(location: str, info: FileInfo, start: int, end: int) -> bytes:
    content = io.BytesIO()

    def request(client: Any) -> None:
        _append_range(client, location, info, content, start, end)
        # The server has a checksum only of the whole object. Records and images are verified by their readers.
        if end - start == info.size:
            _verify(content, info)

    try:
        send(location, "read", request, content.tell)
    except PreconditionFailed:
        raise ShardlineError(f"{location}: the object was replaced while it was being read. Run again.") from None
    return content.getvalue()


def upload(file: IO[bytes], location: str, if_generation: Generation | None = None) -> Generation | None:
    if if_generation is None:
        return put(file, location)
    _require_conditional_writes(location)
    with suppress(PreconditionFailed, FileNotFoundError):
        if if_generation == ABSENT:
            return put(file, location, IfNoneMatch="*")
        return _if_match(location, if_generation, partial(put, file, location))
    # A write that succeeded, but whose answer was lost, fails its own precondition when it is sent again.
    with suppress(FileNotFoundError):
        info = describe(location)
        file.seek(0)
        if crc32c_of(file) == (info.crc32c or crc32c_of(open_read(location))):
            return info.etag
    return None


def _if_match(location: str, etag: str, request: Callable[..., Result]) -> Result:
    """Make a request on the condition that the object has this ETag, or raise PreconditionFailed.

    Cloudflare R2 takes the ETag only in quotes, and Ceph and DigitalOcean answer 412 to those.
    """
    spellings = [f'"{etag}"', etag]
    while generation(location) == etag:  # some releases of MinIO ignore If-Match where there is no object
        if not spellings:
            raise NotSupported(f"{location}: this server refuses an If-Match that holds. Upgrade it.")
        with suppress(PreconditionFailed):
            return request(IfMatch=spellings.pop(0))
    raise PreconditionFailed


def _require_conditional_writes(location: str) -> None:
    """Older servers ignore the condition without a word, and would give one lock or version number to two runs."""
    bucket, _ = bucket_and_name(location)
    if bucket in _buckets_that_obey_conditions:
        return
    probe = _probe_in(location.rpartition("/")[0])
    etag = put(io.BytesIO(b"first"), probe)
    try:
        with suppress(NotSupported):
            with suppress(PreconditionFailed):  # after a lost answer
                _if_match(probe, etag, partial(put, io.BytesIO(b"renewed"), probe))
            put(io.BytesIO(b"second"), probe, IfNoneMatch="*")
    except PreconditionFailed:
        _buckets_that_obey_conditions.add(bucket)
        return
    finally:
        delete(probe)
    cause = "this server ignores conditional writes or refuses them, and locks and version numbers need them"
    raise bad_input(f"s3://{bucket}", cause, "Upgrade the server, or keep the root elsewhere. DATA may stay there.")


def _probe_in(folder: str) -> str:
    return f"{folder}/.{uuid.uuid4().hex}.partial"


def write_bytes(location: str, content: bytes) -> None:
    upload(io.BytesIO(content), location)


def create(location: str, content: bytes) -> bool:
    return upload(io.BytesIO(content), location, if_generation=ABSENT) is not None


def open_write(location: str) -> AbstractContextManager[IO[bytes]]:
    return uploaded_afterwards(location)


def copy(source: str, target: str, if_generation: Generation | None = None) -> bool:
    """Through this machine, which keeps both the condition and the checksum on any server."""
    with tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as file:
        download(source, file)
        return upload(file, target, if_generation) is not None


def delete(location: str, if_generation: Generation | None = None) -> None:
    def request(**condition: str) -> None:
        send(location, "delete", lambda client: client.delete_object(**address(location), **condition))

    with suppress(FileNotFoundError, PreconditionFailed):
        if if_generation is not None:
            with suppress(NotSupported):  # the generation has just been compared, which then has to do
                _if_match(location, if_generation, request)
                return
        request()


def remove(location: str) -> None:
    bucket, own_name = bucket_and_name(location)
    names_below = [entry["Key"] for entry in _entries(location)]
    in_parallel(delete, [f"s3://{bucket}/{name}" for name in [own_name, *names_below] if name])
    # SeaweedFS has real folders, and would go on listing the empty ones.
    emptied = [f"{folder}/" for folder in folders_of(names_below) if f"{folder}/".startswith(prefix_of(location))]
    for folder in sorted(emptied, reverse=True):
        delete(f"s3://{bucket}/{folder}")


def require_writable(folder: str, fix: str) -> None:
    """`fix` is not used, because `send` has a better one for each of S3's failures."""
    probe = _probe_in(folder)
    write_bytes(probe, b"")
    delete(probe)
