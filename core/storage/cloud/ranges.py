"""A large object as a seekable file, so that reading one record does not download them all."""

import io
from typing import Any

from shardline.core.storage.cloud.client import explained, retry, until_intact


class RangeReader(io.RawIOBase):
    """Reads one generation throughout, and further ahead the longer the reading stays in order."""

    FIRST_READ = 2**18
    LONGEST_READ = 2**24

    def __init__(self, location: str, blob: Any) -> None:
        self._location, self._blob, self._size = location, blob, int(blob.size)
        self._position, self._held_from, self._held = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        held_to = self._held_from + len(self._held)
        if not self._held_from <= self._position < held_to:
            ahead = min(2 * len(self._held), self.LONGEST_READ) if self._position == held_to else 0
            self._held_from, self._held = self._position, self._fetch(max(len(buffer), ahead, self.FIRST_READ))
        start = self._position - self._held_from
        part = self._held[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def readall(self) -> bytes:
        content = self._fetch(self._size) if self._position < self._size else b""
        self._position += len(content)
        return content

    def _fetch(self, length: int) -> bytes:
        # The server has a checksum only of the whole. Records and pictures are verified by their readers.
        whole = self._position == 0 and length >= self._size
        part = {} if whole else {"start": self._position, "end": min(self._position + length, self._size) - 1}
        with explained(self._location, "read"):
            return until_intact(
                lambda: self._blob.download_as_bytes(**part, checksum="crc32c" if whole else None, retry=retry(length))
            )
