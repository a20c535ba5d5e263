"""Where an image's bytes are, in a form that any worker can open: a file, a zip's member or a TFRecord's record."""

import gzip
import lzma
import os
import shutil
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, NamedTuple, cast

from shardline.core import storage

# What reading a damaged, encrypted or vanished source raises.
READ_ERRORS = (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class Source(NamedTuple):
    location: str
    member: str = ""  # of the zip at `location`
    offset: int = 0  # of the record, where `feature` is set
    feature: str = ""  # the key of the picture in that record
    gzipped: bool = False  # the record file is; `offset` counts unpacked bytes

    @property
    def remote(self) -> bool:
        return storage.is_remote(self.location)


_zip_lock = threading.Lock()  # ZipFile reads safely from many threads, but counts its open members without a lock


@lru_cache(maxsize=4)
def _archive(location: str, version: object) -> zipfile.ZipFile:
    # Its members are read in any order and one at a time, which would be a request each in a bucket.
    return zipfile.ZipFile(storage.open_read(storage.local_copy(location)))


def _version(location: str) -> object:
    """Changes when a local file is replaced, and in a forked process, which must not share a file position."""
    stat = os.stat(location) if os.path.exists(location) else None
    return os.getpid(), stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns)


def open_zip(location: str) -> zipfile.ZipFile:
    """Kept open, since reading its directory for every member would take quadratic time."""
    with _zip_lock:
        return _archive(location, _version(location))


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


@contextmanager
def _open_unpacked(source: Source) -> Iterator[IO[bytes]]:
    with open_source(source) as file:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if source.gzipped else file


def _examples(file: IO[bytes]) -> Iterator[tuple[int, dict[str, list[Any]]]]:
    """Each record from the file's position on, with its offset."""
    from google.protobuf.message import DecodeError

    from shardline.core.data.tfrecord import parse_example, read_records

    offset = file.tell()
    try:
        for record in read_records(file):
            yield offset, parse_example(record)
            offset = file.tell()
    except (DecodeError, MemoryError, OverflowError):
        raise ValueError("a record is not a tf.train.Example") from None


def scan_records(file_source: Source, feature: str) -> Iterator[tuple[Source, dict[str, list[Any]]]]:
    """The features of each record in a TFRecord file, with the source of its picture."""
    with open_source(file_source) as file:
        marked = file.read(3) == b"\x1f\x8b\x08"
    # A plain file starts with a record's length, which may happen to look like gzip's mark.
    gzipped = marked and not _has_plain_header(file_source)
    source = file_source._replace(feature=feature, gzipped=gzipped)
    with _open_unpacked(source) as file:
        for offset, features in _examples(file):
            yield source._replace(offset=offset), features


def _has_plain_header(source: Source) -> bool:
    with open_source(source) as file:
        try:
            return next(_examples(file), None) is not None
        except ValueError:
            return False


class _Spool:
    """Compressed record files, each unpacked once into one nameless temporary file, since they cannot seek."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: dict[int, IO[bytes]] = {}  # by process
        self._starts: dict[object, int] = {}

    def features(self, source: Source) -> dict[str, list[Any]]:
        key = source.location, source.member, _version(source.location)
        with self._lock:
            if os.getpid() not in self._files:
                self._files[os.getpid()] = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
            spool = self._files[os.getpid()]
            if key not in self._starts:
                start = spool.seek(0, os.SEEK_END)
                with _open_unpacked(source) as file:
                    shutil.copyfileobj(file, spool)
                self._starts[key] = start
            spool.seek(self._starts[key] + source.offset)
            return _next_features(spool)


_spool = _Spool()


def _next_features(file: IO[bytes]) -> dict[str, list[Any]]:
    for _, features in _examples(file):
        return features
    raise ValueError("the record is no longer there")


def read_source(source: Source) -> bytes:
    if not source.member and not source.feature:
        return storage.read_bytes(source.location)
    if source.feature and (source.member or source.gzipped):
        return bytes(_spool.features(source)[source.feature][0])
    with open_source(source) as file:
        if not source.feature:
            return file.read()
        file.seek(source.offset)
        return bytes(_next_features(file)[source.feature][0])
