"""Tell whether stored files are still as they were written."""

import base64
from collections.abc import Callable, Mapping
from typing import IO

import google_crc32c

from shardline.core import storage
from shardline.core.storage.file_info import FileInfo

Checksums = dict[str, str]  # "<bytes> <CRC-32C in base64>" by file name


def crc32c_of(file: IO[bytes]) -> str:
    """The CRC-32C of the rest of the file, in base64 as in a bucket's listing."""
    checksum = google_crc32c.Checksum()
    while block := file.read(2**20):
        checksum.update(block)
    return base64.b64encode(checksum.digest()).decode()


def checksums(folder: str, wanted: Callable[[str], bool]) -> Checksums:
    """The checksums of the files whose names are `wanted`. A bucket lists them, so nothing is downloaded."""
    files = [info for info in storage.list_files(folder) if wanted(info.name)]
    return {info.name: f"{info.size} {_crc32c(folder, info)}" for info in files}


def _crc32c(folder: str, info: FileInfo) -> str:
    if info.crc32c:
        return info.crc32c
    with storage.open_read(storage.join(folder, info.name)) as file:
        return crc32c_of(file)


def damage(folder: str, expected: Mapping[str, str]) -> str:
    """Say which file is the first to be missing or damaged. Empty if all are intact."""
    found = checksums(folder, lambda name: name in expected)
    for name, checksum in expected.items():
        if name not in found:
            return f"{storage.join(folder, name)} is missing"
        if found[name] != checksum:
            return f"{storage.join(folder, name)} is damaged"
    return ""
