"""Where an image's bytes are, in a form that any worker can open: a file, a zip's member or a TFRecord's record."""

import lzma
import os
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, NamedTuple

from shardline.core import storage

# What reading a damaged, encrypted or vanished source raises.
READ_ERRORS = (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class Source(NamedTuple):
    location: str
    member: str = ""  # of the zip at `location`
    offset: int = 0  # of the record, where `feature` is set
    feature: str = ""  # the key of the picture in that record


_zip_lock = threading.Lock()  # ZipFile reads safely from many threads, but counts its open members without a lock


@lru_cache(maxsize=4)
def _archive(location: str, version: object) -> zipfile.ZipFile:
    return zipfile.ZipFile(storage.open_read(location))


def open_zip(location: str) -> zipfile.ZipFile:
    """Kept open, since reading its directory for every member would take quadratic time."""
    stat = os.stat(location) if os.path.exists(location) else None
    with _zip_lock:
        return _archive(location, stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns, os.getpid()))


@contextmanager
def open_source(source: Source) -> Iterator[IO[bytes]]:
    """The whole file or member."""
    if not source.member:
        with storage.open_read(source.location) as file:
            yield file
        return
    archive = open_zip(source.location)
    with _zip_lock:
        member = archive.open(source.member)
    try:
        yield member
    finally:
        with _zip_lock:
            member.close()


def read_source(source: Source) -> bytes:
    with open_source(source) as file:
        if not source.feature:
            return file.read()
        from shardline.core.tfrecord import parse_example, read_records

        file.seek(source.offset)
        return bytes(parse_example(next(read_records(file), b""))[source.feature][0])
