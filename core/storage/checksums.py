"""Tell whether stored files are still as they were written."""

import base64
from collections.abc import Callable, Mapping
from typing import IO

import google_crc32c

from shardline.core import storage
from shardline.core.storage.file_info import FileInfo

Checksums = dict[str, str]  # "<bytes> <CRC-32C in base64>" by file name


def crc32c_of(file: IO[bytes]) -> str:
    """As a bucket spells it."""
    checksum = google_crc32c.Checksum()
    while block := file.read(2**20):
        checksum.update(block)
    return base64.b64encode(checksum.digest()).decode()


def checksums(folder: str, wanted: Callable[[str], bool]) -> Checksums:
    """A bucket lists them, so nothing is downloaded."""

    def crc32c(info: FileInfo) -> str:
        with storage.open_read(storage.join(folder, info.name)) as file:
            return crc32c_of(file)

    files = [info for info in storage.list_files(folder) if wanted(info.name)]
    return {info.name: f"{info.size} {info.crc32c or crc32c(info)}" for info in files}


def damage(folder: str, expected: Mapping[str, str]) -> str:
    """The first file that differs and how, or nothing."""
    found = checksums(folder, expected.__contains__)
    for name, checksum in expected.items():
        if found.get(name) != checksum:
            return f"{storage.join(folder, name)} is {'damaged' if name in found else 'missing'}"
    return ""
