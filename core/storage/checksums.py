"""Tell whether stored files are still as they were written."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, NamedTuple

from shardline.core import storage
from shardline.core.parallel.overlap import in_threads
from shardline.core.storage.backends import bucket_backend_for
from shardline.core.storage.file_info import FileInfo, crc32c_of

Checksums = dict[str, str]  # "<bytes> <CRC-32C in base64>" by file name


class Fault(NamedTuple):
    file: str  # its location
    state: Literal["damaged", "missing"]

    def __str__(self) -> str:
        return f"{self.file} is {self.state}"


def checksums(folder: str, wanted: Callable[[str], bool]) -> Checksums:
    """The checksums of the files whose names are `wanted`. A bucket keeps them, so nothing is downloaded."""
    files = [info for info in storage.list_files(folder) if wanted(info.name)]
    found = in_threads(partial(_crc32c, folder), files, storage.is_remote(folder))
    return {info.name: f"{info.size} {crc32c}" for info, crc32c in zip(files, found, strict=True)}


def checksum_of(location: str) -> str:
    """One file's entry in `checksums`."""
    folder, _, name = location.rpartition("/")
    info = FileInfo(name, storage.size(location))
    return f"{info.size} {_crc32c(folder, info)}"


def _crc32c(folder: str, info: FileInfo) -> str:
    if storage.is_remote(folder) and (stored := bucket_backend_for(folder).stored_crc32c(folder, info)):
        return stored
    with storage.open_read(storage.join(folder, info.name)) as file:
        return crc32c_of(file)


def faults_in(folder: str, expected: Mapping[str, str]) -> list[Fault]:
    """The files that are missing, or do not have the `expected` checksum."""
    found = checksums(folder, lambda name: name in expected)
    faults = []
    for name, checksum in expected.items():
        if name not in found:
            faults.append(Fault(storage.join(folder, name), "missing"))
        elif found[name] != checksum:
            faults.append(Fault(storage.join(folder, name), "damaged"))
    return faults


def damage(folder: str, expected: Mapping[str, str]) -> str:
    """Say which file is the first to be missing or damaged. Empty if all are intact."""
    faults = faults_in(folder, expected)
    return str(faults[0]) if faults else ""
