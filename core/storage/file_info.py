"""What is known of a stored file, on disk or in a bucket."""

import base64
import hashlib
from typing import IO, NamedTuple

import google_crc32c

# An opaque token that changes whenever an object in a bucket is given new content.
Generation = str
ABSENT: Generation = ""  # the generation of an object that does not exist


class FileInfo(NamedTuple):
    name: str  # relative to the listed folder, with forward slashes
    size: int
    md5: str = ""  # in hex; empty on disk, and for a bucket's objects that came in parts or are compressed
    crc32c: str = ""  # in base64; empty on disk, and in a listing of S3
    etag: str = ""  # only in S3, where it changes with the content even if there is no MD5


def crc32c_of(file: IO[bytes]) -> str:
    """The CRC-32C of the whole file, in base64 as a bucket gives it. The file is left at its end."""
    file.seek(0)
    checksum = google_crc32c.Checksum()
    while block := file.read(2**20):
        checksum.update(block)
    return base64.b64encode(checksum.digest()).decode()


def md5_of(file: IO[bytes]) -> str:
    """The MD5 of the whole file, in hex."""
    file.seek(0)
    md5 = hashlib.md5(usedforsecurity=False)
    while block := file.read(2**20):
        md5.update(block)
    return md5.hexdigest()
