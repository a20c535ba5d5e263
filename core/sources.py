"""Where an image's bytes are, in a form that any worker can open."""

from typing import NamedTuple

from shardline.core import storage


class Source(NamedTuple):
    location: str


def read_source(source: Source) -> bytes:
    return storage.read_bytes(source.location)
