"""Where an image's bytes are, in a form that any worker can open: a file, a zip's member, a record or a JSON field."""

import base64
import gzip
import json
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
from shardline.core.storage.backends import Generation, bucket_backend_for
from shardline.core.text.decoding import decode

# What reading a damaged, encrypted or vanished source raises.
READ_ERRORS = (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_GZIP_MAGIC = b"\x1f\x8b\x08"

_Features = dict[str, list[Any]]  # of one tf.train.Example


class Source(NamedTuple):
    location: str
    member: str = ""  # of the zip at `location`
    offset: int = 0  # of the record, where `feature` is set
    feature: str = ""  # the key of the image in that record, or in the JSON file that embeds it
    gzipped: bool = False  # whether the record file is compressed; `offset` counts unpacked bytes

    @property
    def remote(self) -> bool:
        return storage.is_remote(self.location)


_zip_lock = threading.Lock()  # ZipFile reads safely from many threads, but counts its open members without a lock


@lru_cache(maxsize=4)
def _cached_zip(location: str, version: object) -> zipfile.ZipFile:
    """`version` is only part of the cache's key."""
    # A local copy, because members are read one at a time in any order, which in a bucket would be a request each.
    return zipfile.ZipFile(storage.open_read(storage.local_copy(location)))


_job = ""


def look_for_changed_buckets(job: str) -> None:
    """For a worker that outlives a job: in each job, check once that what it keeps of an object is still current."""
    global _job
    _job = job


@lru_cache(maxsize=4096)
def _generation(location: str, job: str) -> Generation:
    """`job` is only part of the cache's key."""
    return bucket_backend_for(location).generation(location)


def _version(location: str) -> object:
    """Changes when the file is replaced, and in a forked process, which must not share a file position."""
    if storage.is_remote(location):
        return os.getpid(), _generation(location, _job)
    stat = os.stat(location)
    return os.getpid(), stat.st_ino, stat.st_size, stat.st_mtime_ns


def open_zip(location: str) -> zipfile.ZipFile:
    """A shared archive that stays open, since reading its directory for every member would take quadratic time."""
    with _zip_lock:
        return _cached_zip(location, _version(location))


@contextmanager
def open_source(source: Source) -> Iterator[IO[bytes]]:
    """Open the whole file or zip member, even if the source is one record in it."""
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
        if source.gzipped:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file))
        else:
            yield file


def _parsed_records(file: IO[bytes]) -> Iterator[tuple[int, _Features]]:
    """The offset and the features of each record, from the file's position on."""
    from google.protobuf.message import DecodeError

    from shardline.core.data.tfrecord import parse_example, read_records

    offset = file.tell()
    try:
        for record in read_records(file):
            yield offset, parse_example(record)
            offset = file.tell()
    except (DecodeError, MemoryError, OverflowError):
        raise ValueError("a record is not a tf.train.Example") from None


def scan_records(file_source: Source, feature: str) -> Iterator[tuple[Source, _Features]]:
    """The features of each record in a TFRecord file, with the source of its image."""
    source = file_source._replace(feature=feature, gzipped=_is_gzipped(file_source))
    with _open_unpacked(source) as file:
        for offset, features in _parsed_records(file):
            yield source._replace(offset=offset), features


def _is_gzipped(source: Source) -> bool:
    with open_source(source) as file:
        has_magic = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    # A plain file starts with a record's length, which may happen to look like gzip's magic number.
    return has_magic and not _starts_with_plain_record(source)


def _starts_with_plain_record(source: Source) -> bool:
    with open_source(source) as file:
        try:
            return next(_parsed_records(file), None) is not None
        except ValueError:
            return False


class _UnpackedRecords:
    """Random access to compressed record files. They cannot seek, so each is unpacked once into a temporary file."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file_by_process: dict[int, IO[bytes]] = {}
        self._starts: dict[object, int] = {}  # where each record file begins in the temporary file

    def features(self, source: Source) -> _Features:
        key = (source.location, source.member, _version(source.location))
        with self._lock:
            unpacked = self._temporary_file()
            if key not in self._starts:
                start = unpacked.seek(0, os.SEEK_END)
                with _open_unpacked(source) as file:
                    shutil.copyfileobj(file, unpacked)
                self._starts[key] = start
            return _features_at(unpacked, self._starts[key] + source.offset)

    def _temporary_file(self) -> IO[bytes]:
        process = os.getpid()
        if process not in self._file_by_process:
            self._file_by_process[process] = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        return self._file_by_process[process]


_unpacked_records = _UnpackedRecords()


def _features_at(file: IO[bytes], offset: int) -> _Features:
    file.seek(offset)
    for _, features in _parsed_records(file):
        return features
    raise ValueError("the record is no longer there")


def _record_features(source: Source) -> _Features:
    if source.member or source.gzipped:
        return _unpacked_records.features(source)
    with open_source(source) as file:
        return _features_at(file, source.offset)


def read_source(source: Source) -> bytes:
    """The encoded image. Raises one of READ_ERRORS if it cannot be read."""
    if source.feature and (source.member or source.location).lower().endswith(".json"):
        with open_source(source) as file:
            return base64.b64decode(json.loads(decode(file.read()).text, strict=False)[source.feature])
    if source.feature:
        values = _record_features(source)[source.feature]
        return bytes(values[0])
    if source.member:
        with open_source(source) as file:
            return file.read()
    return storage.read_bytes(source.location)
