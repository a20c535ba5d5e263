"""One entry of a listing, on disk or in a bucket."""

from typing import NamedTuple


class FileInfo(NamedTuple):
    name: str  # relative to the listed folder, with forward slashes
    size: int
    md5: str = ""  # in hex; empty on disk, and for a bucket's composed or compressed objects
    crc32c: str = ""  # in base64; empty on disk
