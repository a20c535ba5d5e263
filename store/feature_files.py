"""Cached features on disk: one small file for each view of an image, which ends in its checksum.

A file appears whole or not at all, so an interrupted run keeps what it computed. Files are read as they are needed, and
the system's page cache holds them in memory where there is room.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

import google_crc32c
import numpy as np
import safetensors.numpy

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.store.root import Root

SUFFIX = ".features"
CHECKSUM_BYTES = 4
HEADER_BYTES = 512  # at most, for the names and shapes
LENGTH_BYTES = 8  # before the header, for its length
DTYPES = {"U16": np.uint16, "F32": np.float32}  # the Trainer's bfloat16, and the Evaluator's

Arrays = dict[str, np.ndarray]


def folder_of(root: Root) -> Path:
    """On this machine's disk, also for a root in a bucket."""
    return Path(storage.local_cache(root.cache("features")))


class FeatureFiles:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder = folder
        self._progress = progress
        self._warnings: set[str] = set()
        folder.mkdir(parents=True, exist_ok=True)

    @classmethod
    def of(cls, root: Root, progress: Progress) -> Self:
        return cls(folder_of(root), progress)

    def has(self, key: str) -> bool:
        return self._file(key).exists()

    def read(self, key: str) -> Arrays | None:
        """None where the file is missing or damaged. The arrays are read-only."""
        try:
            stored = self._file(key).read_bytes()
        except OSError:
            return None
        content = np.frombuffer(stored, np.uint8)[:-CHECKSUM_BYTES]
        if stored[-CHECKSUM_BYTES:] == _checksum(key, content):
            return _arrays_in(content)
        self._warn_once(f"cached features in {self._folder} are damaged, so they are computed again")
        return None

    def write(self, key: str, arrays: Arrays) -> None:
        content = safetensors.numpy.save(arrays)
        try:
            storage.write_bytes(str(self._file(key)), content + _checksum(key, content))
        except OSError as error:
            self._warn_once(f"features cannot be cached in {self._folder} ({error.strerror}), so runs are slower")

    def lock(self, key: str) -> AbstractContextManager[None]:
        """Held while computing, so that two runs do not do the same work. There is one lock for each first digit."""
        return storage.lock(f"{self._folder}-locks/{key[0]}")

    def room(self, budget: int) -> int:
        """The bytes that the cache may take: the budget, but no more than half of the disk that is free without it."""
        used = sum(stat.st_size for _, stat in self._listing())
        return min(budget, (shutil.disk_usage(self._folder).free + used) // 2)

    def make_room(self, keys: Collection[str], needed: int, room: int) -> set[str]:
        """Remove the least recently used files until the `needed` bytes of `keys` fit beside the rest.

        Returns those of the keys that have a file.
        """
        found = set()
        others = []
        for key, stat in self._listing():
            if key in keys:
                found.add(key)
            else:
                others.append((stat.st_mtime, stat.st_size, key))
        for key in found:
            with suppress(OSError):
                os.utime(self._file(key))
        for _, size, key in sorted(others, reverse=True):
            needed += size
            if needed > room:
                self._file(key).unlink(missing_ok=True)
        return found

    def _file(self, key: str) -> Path:
        return self._folder / f"{key}{SUFFIX}"

    def _listing(self) -> Iterator[tuple[str, os.stat_result]]:
        with os.scandir(self._folder) as entries:
            for entry in entries:
                if entry.name.endswith(SUFFIX):
                    with suppress(FileNotFoundError):  # another run may be making room
                        yield entry.name.removesuffix(SUFFIX), entry.stat()

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self._progress.note(f"warning: {message}")


def _arrays_in(content: np.ndarray) -> Arrays:
    """Views of a safetensors file's bytes. The library's own reader copies them, which every step would pay for."""
    start = LENGTH_BYTES + int.from_bytes(content[:LENGTH_BYTES].tobytes(), "little")
    arrays = {}
    for name, entry in json.loads(content[LENGTH_BYTES:start].tobytes()).items():
        first, end = entry["data_offsets"]
        arrays[name] = content[start + first : start + end].view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return arrays


def _checksum(key: str, content: bytes | np.ndarray) -> bytes:
    """It covers the key too, so that a file under another's name counts as damaged."""
    checksum: int = google_crc32c.extend(google_crc32c.value(key.encode()), content)
    return checksum.to_bytes(CHECKSUM_BYTES)
