"""Where an image's bytes are, in a form that any worker can open: a file, a zip's member, a record or a JSON field."""

import base64
import gzip
import json
import lzma
import os
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import IO, Any, NamedTuple, cast

from shardline.core import storage
from shardline.core.data.spool import Spool
from shardline.core.storage.backends import bucket_backend_for
from shardline.core.storage.file_info import Generation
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
    with open_source(source) as file:
        unpacked = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if source.gzipped else file
        for offset, features in _parsed_records(unpacked):
            yield source._replace(offset=offset), features


def _is_gzipped(source: Source) -> bool:
    """A plain file starts with a record's length, which may happen to look like gzip's magic number."""
    with open_source(source) as file:
        if file.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
            return False
        file.seek(0)
        try:
            return next(_parsed_records(file), None) is None
        except ValueError:
            return True


_unpacking_lock = threading.Lock()


@cache
def _unpacked_images(process: int) -> Spool[bytes]:
    """One for each process, which must not share a file position."""
    return Spool()


@cache
def _unpack(file: Source, version: object) -> dict[int, int]:
    """Compressed records cannot seek, so their images are spooled. Gives each one's position there, by its offset."""
    images = _unpacked_images(os.getpid())
    return {
        source.offset: images.add(features[file.feature][0]) for source, features in scan_records(file, file.feature)
    }


def _image_in_record(source: Source) -> bytes:
    if source.member or source.gzipped:
        with _unpacking_lock:
            positions = _unpack(source._replace(offset=0), _version(source.location))
        return _unpacked_images(os.getpid())[positions[source.offset]]
    with open_source(source) as file:
        file.seek(source.offset)
        for _, features in _parsed_records(file):
            return bytes(features[source.feature][0])
    raise ValueError("the record is no longer there")


def read_source(source: Source) -> bytes:
    """The encoded image. Raises one of READ_ERRORS if it cannot be read."""
    if source.feature and (source.member or source.location).lower().endswith(".json"):
        with open_source(source) as file:
            return base64.b64decode(json.loads(decode(file.read()).text, strict=False)[source.feature])
    if source.feature:
        return _image_in_record(source)
    if source.member:
        with open_source(source) as file:
            return file.read()
    return storage.read_bytes(source.location)
