"""Objects as files. A folder is only a shared start of names. `storage` says what each function means."""

import base64
import io
import mimetypes
import os
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from google.api_core.exceptions import PreconditionFailed

from shardline.core.errors import ShardlineError
from shardline.core.storage.checksums import crc32c_of
from shardline.core.storage.cloud.client import blob_at, bucket_of, explained, in_parallel, retry, split, until_intact
from shardline.core.storage.cloud.ranges import RangeReader
from shardline.core.storage.file_info import FileInfo

IN_MEMORY = 16 * 2**20  # bytes of one object
_LISTED = "items(name,size,md5Hash,crc32c,contentEncoding),prefixes,nextPageToken"


def _prefix(folder: str) -> str:
    return f"{name}/" if (name := split(folder)[1]) else ""


def _listing(folder: str, **options: Any) -> Any:
    return bucket_of(folder).list_blobs(prefix=_prefix(folder), fields=_LISTED, retry=retry(), **options)


def _described(location: str) -> Any:
    with explained(location, "read"):
        blob = blob_at(location)
        blob.reload(retry=retry())
        return blob


def _info(name: str, blob: Any) -> FileInfo:
    md5 = base64.b64decode(blob.md5_hash or "").hex() if blob.content_encoding != "gzip" else ""
    return FileInfo(name, blob.size, md5, blob.crc32c or "")


def describe(location: str) -> FileInfo:
    return _info(location.rpartition("/")[2], _described(location))


def is_file(location: str) -> bool:
    try:
        # Some tools mark a folder with an empty object of the same name.
        return bool(split(location)[1]) and (size(location) > 0 or not is_folder(location))
    except FileNotFoundError:
        return False


def is_folder(location: str) -> bool:
    with explained(location, "list"):
        return any(True for _ in _listing(location, max_results=1)) or not _prefix(location)


def size(location: str) -> int:
    return describe(location).size


def children(folder: str) -> list[str]:
    with explained(folder, "list"):
        listing = _listing(folder, delimiter="/")
        names = [blob.name for blob in listing] + list(listing.prefixes)  # known once all pages are read
    return sorted({name.removeprefix(_prefix(folder)).rstrip("/") for name in names} - {""})


def list_files(folder: str, exclude: Collection[str] = ()) -> list[FileInfo]:
    top, prefix = folder.rstrip("/") + "/", _prefix(folder)
    left_out = tuple(place.removeprefix(top) + "/" for place in exclude if place.startswith(top))
    with explained(folder, "list"):
        found = [_info(blob.name.removeprefix(prefix), blob) for blob in _listing(folder)]
    folders = {info.name[:end] for info in found for end, letter in enumerate(info.name) if letter == "/"}

    def is_plain_file(info: FileInfo) -> bool:
        marker = not info.size and (info.name in folders or info.name.endswith("_$folder$"))
        # An empty part is a folder's marker, and dots would lead out of a folder that this one is copied to.
        return not marker and {"", ".", ".."}.isdisjoint(info.name.split("/"))

    return sorted(info for info in found if is_plain_file(info) and not info.name.startswith(left_out))


def download(location: str, file: IO[bytes], size: int = 0) -> None:
    def transfer() -> None:
        file.seek(0)
        file.truncate()
        blob_at(location).download_to_file(file, checksum="crc32c", retry=retry(size))

    with explained(location, "read"):
        until_intact(transfer)


def read_bytes(location: str) -> bytes:
    download(location, content := io.BytesIO())
    return content.getvalue()


def open_read(location: str) -> IO[bytes]:
    blob = _described(location)
    if blob.size <= RangeReader.FIRST_READ or blob.content_encoding == "gzip":
        return io.BytesIO(read_bytes(location))
    return io.BufferedReader(RangeReader(location, blob))


def upload(file: IO[bytes], location: str, if_generation: int | None = None) -> int | None:
    """The new generation, or None where the object is not at `if_generation`. Generation 0 is an absent object."""
    length, kind = file.seek(0, os.SEEK_END), mimetypes.guess_type(location)[0] or "application/octet-stream"

    def transfer() -> int:
        blob = blob_at(location)
        options = {"content_type": kind, "if_generation_match": if_generation, "retry": retry(length)}
        blob.upload_from_file(file, rewind=True, size=length, checksum="crc32c", **options)
        return int(blob.generation)

    with explained(location, "write"), suppress(PreconditionFailed):
        return until_intact(transfer)
    # A write that landed, but whose answer was lost, fails its own precondition when it is sent again.
    file.seek(0)
    with suppress(FileNotFoundError):
        if (present := _described(location)).crc32c == crc32c_of(file):
            return int(present.generation)
    return None


def generation(location: str) -> int:
    try:
        return int(_described(location).generation)
    except FileNotFoundError:
        return 0


def write_bytes(location: str, content: bytes) -> None:
    upload(io.BytesIO(content), location)


def create(location: str, content: bytes) -> bool:
    return upload(io.BytesIO(content), location, if_generation=0) is not None


@contextmanager
def open_write(location: str) -> Iterator[IO[bytes]]:
    with tempfile.SpooledTemporaryFile(IN_MEMORY) as file:
        yield file
        upload(file, location)


def copy(source: str, target: str, if_generation: int | None = None) -> bool:
    """Within Cloud Storage, without the bytes coming here. False where the target holds something else."""
    original, token = _described(source), None
    with explained(target, "write"), suppress(PreconditionFailed):
        blob = blob_at(target)
        while token := blob.rewrite(original, token, if_generation_match=if_generation, retry=retry())[0]:
            pass
        return True
    return describe(target).crc32c == original.crc32c


def publish(source: str, names: list[str], target: str, last: str) -> None:
    """There is no rename, so the order has to do. Nothing is overwritten."""

    def place(name: str) -> None:
        if source.startswith("gs://"):
            placed = copy(f"{source}/{name}", f"{target}/{name}", if_generation=0)
        else:
            with open(os.path.join(source, name), "rb") as file:
                placed = upload(file, f"{target}/{name}", if_generation=0) is not None
        if not placed:
            raise ShardlineError(f"{target}/{name}: something else has just published here. Run again.")

    in_parallel(place, [name for name in names if name != last])
    in_parallel(place, [name for name in names if name == last])


def delete(location: str, if_generation: int | None = None) -> None:
    with suppress(FileNotFoundError), explained(location, "delete"), suppress(PreconditionFailed):
        bucket_of(location).delete_blob(
            location.split("/", 3)[3],  # a folder's marker keeps its last slash
            if_generation_match=if_generation,
            retry=retry(),
        )


def remove(location: str) -> None:
    bucket, name = split(location)
    with explained(location, "list"):
        names = [blob.name for blob in _listing(location)]
    in_parallel(delete, [f"gs://{bucket}/{each}" for each in [name, *names] if each])


def require_writable(folder: str, fix: str) -> None:
    """Cloud Storage's failures come with their own fixes."""
    write_bytes(probe := f"{folder}/.{uuid.uuid4().hex}.partial", b"")
    delete(probe)
