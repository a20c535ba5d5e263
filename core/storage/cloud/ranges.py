"""A large object as a seekable file, so that reading one record does not download them all."""

import io
from typing import Any

from google.cloud.storage import Blob

from shardline.core.storage.cloud.client import explained, retry_if_corrupted, retry_policy


class RangeReader(io.RawIOBase):
    """Reads one generation of the object throughout. The read-ahead doubles while the reads are sequential."""

    FIRST_READ = 2**18
    LONGEST_READ = 2**24

    def __init__(self, location: str, blob: Blob) -> None:
        self._location = location
        self._blob = blob
        self._size = int(blob.size)
        self._position = 0
        self._chunk = b""  # the range that was downloaded last
        self._chunk_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        chunk_end = self._chunk_start + len(self._chunk)
        if not self._chunk_start <= self._position < chunk_end:
            is_sequential = self._position == chunk_end
            read_ahead = min(2 * len(self._chunk), self.LONGEST_READ) if is_sequential else 0
            self._chunk = self._fetch(max(len(buffer), read_ahead, self.FIRST_READ))
            self._chunk_start = self._position
        start = self._position - self._chunk_start
        part = self._chunk[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def readall(self) -> bytes:
        content = self._fetch(self._size) if self._position < self._size else b""
        self._position += len(content)
        return content

    def _fetch(self, length: int) -> bytes:
        """Download up to `length` bytes from the current position."""
        options: dict[str, Any]
        if self._position == 0 and length >= self._size:
            options = {"checksum": "crc32c"}
        else:
            # The server has a checksum only of the whole object. Records and images are verified by their readers.
            last_byte = min(self._position + length, self._size) - 1
            options = {"checksum": None, "start": self._position, "end": last_byte}
        with explained(self._location, "read"):
            return retry_if_corrupted(lambda: self._blob.download_as_bytes(**options, retry=retry_policy(length)))
