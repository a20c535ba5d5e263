"""One entry of a listing, on disk or in a bucket."""

from typing import NamedTuple


class FileInfo(NamedTuple):
    name: str  # relative to the listed folder, with forward slashes
    size: int
    md5: str = ""  # in hex. Only a bucket knows it unread, and not for composed or compressed objects
    crc32c: str = ""  # as a bucket spells it
