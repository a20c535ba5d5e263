"""Send an object to S3 with its CRC-32C, and find that checksum again."""

import base64
import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

from shardline.core.errors import ShardlineError
from shardline.core.storage.cloud.bucket import content_type
from shardline.core.storage.cloud.s3.client import address, is_passing, send
from shardline.core.storage.file_info import crc32c_of, md5_of

MOST_BYTES_AT_ONCE = 2**30  # S3 takes at most 5 GB in one request
PART_BYTES = 5 * 2**20  # the least that S3 allows
MOST_PARTS = 10_000
# "<ETag>:<CRC-32C>", for objects in parts and servers that keep no checksums, such as SeaweedFS.
# The ETag shows if an editor kept the note but not the content.
_CHECKSUM_NOTE = "md5-and-crc32c"


def kept_crc32c(answer: Mapping[str, Any]) -> str:
    """The CRC-32C of the whole object, from the answer to a GET or HEAD request. Empty if there is none."""
    crc32c = answer.get("ChecksumCRC32C", "")
    is_of_parts = "-" in crc32c or answer.get("ChecksumType") == "COMPOSITE"
    if crc32c and not is_of_parts:
        return crc32c
    etag, noted = checksum_note(answer)
    return noted if etag == answer["ETag"].strip('"') else ""


def checksum_note(answer: Mapping[str, Any]) -> tuple[str, str]:
    """The ETag and CRC-32C that `put` noted on the object. Empty if another program wrote it."""
    notes = {name.lower(): value for name, value in answer.get("Metadata", {}).items()}
    etag, _, crc32c = notes.get(_CHECKSUM_NOTE, "").partition(":")
    return etag, crc32c


def put(file: IO[bytes], location: str, **condition: str) -> str:
    """Store all of `file` and return its ETag. `condition` is IfMatch, IfNoneMatch or nothing.

    One request is fastest, and makes the ETag an MD5. If it fails, the file goes in parts, each retried alone.
    """
    crc32c = crc32c_of(file)
    length = file.tell()
    new = {**address(location), "ContentType": content_type(location)}
    if length <= MOST_BYTES_AT_ONCE:
        checks = {"ChecksumCRC32C": crc32c, "Metadata": {_CHECKSUM_NOTE: f"{md5_of(file)}:{crc32c}"}, **condition}

        def put_whole(client: Any) -> str:
            file.seek(0)
            try:
                return client.put_object(**new, Body=file, **checks)["ETag"]
            except Exception as error:
                if length > PART_BYTES and is_passing(error):
                    return ""
                raise

        if etag := send(location, "write", put_whole):
            return etag.strip('"')
    return _put_in_parts(file, length, location, new, crc32c, condition).strip('"')


def _put_in_parts(
    file: IO[bytes], length: int, location: str, new: Mapping[str, str], crc32c: str, condition: Mapping[str, str]
) -> str:
    """The server checks each part's MD5. Not every server can check a CRC-32C across parts."""
    part_bytes = max(PART_BYTES, math.ceil(length / MOST_PARTS))

    def content(start: int) -> bytes:
        file.seek(start)
        return file.read(min(part_bytes, length - start))

    md5s = {
        start: hashlib.md5(content(start), usedforsecurity=False).digest() for start in range(0, length, part_bytes)
    }
    etag = f"{hashlib.md5(b''.join(md5s.values()), usedforsecurity=False).hexdigest()}-{len(md5s)}"
    note = {_CHECKSUM_NOTE: f"{etag}:{crc32c}"}
    started = send(location, "write", lambda client: client.create_multipart_upload(**new, Metadata=note))
    upload = {**address(location), "UploadId": started["UploadId"]}

    def put_part(number: int, start: int) -> dict[str, Any]:
        part = {"PartNumber": number, "Body": content(start), "ContentMD5": base64.b64encode(md5s[start]).decode()}
        sent = send(location, "write", lambda client: client.upload_part(**upload, **part))
        return {"PartNumber": number, "ETag": sent["ETag"]}

    def complete(client: Any) -> str:
        try:
            return client.complete_multipart_upload(**upload, **condition, MultipartUpload={"Parts": parts})["ETag"]
        except client.exceptions.NoSuchUpload:  # as when it was completed, and the answer was lost
            head = client.head_object(**address(location))
            if checksum_note(head) != (etag, crc32c):
                raise
            return head["ETag"]

    try:
        parts = [put_part(number, start) for number, start in enumerate(md5s, start=1)]
        return send(location, "write", complete)
    except BaseException:
        with suppress(ShardlineError):  # parts that are left are billed, though no listing shows them
            send(location, "delete", lambda client: client.abort_multipart_upload(**upload))
        raise
