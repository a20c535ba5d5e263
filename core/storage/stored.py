"""JSON files that carry a format version."""

import json
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from shardline.core import storage
from shardline.core.errors import InputError, bad_input

FORMAT_VERSION = 1


class DamagedFile(InputError):
    """A stored file that cannot be parsed. Unlike a file from a newer Shardline, it is safe to write again."""


class Stored(BaseModel):
    """The base class of every JSON file in a root."""

    model_config = ConfigDict(defer_build=True)  # each process uses only a few kinds

    format_version: int = FORMAT_VERSION

    def _encoded(self) -> bytes:
        return json.dumps(self.model_dump(), indent=1).encode()

    def write(self, location: str) -> None:
        storage.write_bytes(location, self._encoded())

    def create(self, location: str) -> bool:
        """Write the file unless there is one already, and return whether it was written."""
        return storage.create(location, self._encoded())

    @classmethod
    def read(cls, location: str) -> Self:
        return cls.parse(storage.read_bytes(location), location)

    @classmethod
    def parse(cls, content: bytes, location: str) -> Self:
        """`location` is where `content` came from, for errors."""
        try:
            values = json.loads(content)
            version = values["format_version"]
            if version > FORMAT_VERSION:
                cause = f"it has format version {version}, and this Shardline reads up to {FORMAT_VERSION}"
                raise bad_input(location, cause, "Upgrade Shardline.")
            return cls.model_validate(values)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise DamagedFile(f"{location}: the file is damaged. Restore it from a copy, or delete it.") from error

    @classmethod
    def read_if_there(cls, location: str) -> Self | None:
        return cls.read(location) if storage.is_file(location) else None
