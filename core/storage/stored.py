"""JSON files that carry a format version and their own checksum."""

import io
import json
import zlib
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from shardline.core import storage
from shardline.core.errors import InputError, bad_input

FORMAT_VERSION = 5
_CHECKSUM_PREFIX = "crc32:"


class DamagedFile(InputError):
    """A stored file that is not as it was written. Unlike a file from a newer Shardline, it is safe to write again."""


class Stored(BaseModel):
    """The base class of every JSON file in a root."""

    model_config = ConfigDict(defer_build=True)  # each process uses only a few kinds
    has_checksum: ClassVar[bool] = True

    format_version: int = FORMAT_VERSION

    def _encoded(self) -> bytes:
        values = self.model_dump() | {"format_version": FORMAT_VERSION}  # also where an older file is written again
        if self.has_checksum:
            values = {"checksum": _checksum(values)} | values
        # With an indent, `dumps` would first list every token, in ten times the memory of the text.
        content = io.BytesIO()
        content.writelines(token.encode() for token in json.JSONEncoder(indent=1).iterencode(values))
        return content.getvalue()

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
            _check_and_drop_checksum(values, location)
            return cls.model_validate(values)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise DamagedFile(f"{location}: the file is damaged. Restore it from a copy, or delete it.") from error

    @classmethod
    def read_if_there(cls, location: str) -> Self | None:
        return cls.read(location) if storage.is_file(location) else None


def _checksum(values: dict[str, Any]) -> str:
    """Of the values rather than the bytes, so that other line ends or indentation change nothing."""
    return f"{_CHECKSUM_PREFIX}{zlib.crc32(json.dumps(values).encode()):08x}"


def _check_and_drop_checksum(values: dict[str, Any], location: str) -> None:
    """An earlier release's file has none."""
    if "checksum" in values:
        is_intact = values.pop("checksum") == _checksum(values)
    else:  # the damage may be in the field's name
        first_value = next(iter(values.values()))
        is_intact = not str(first_value).startswith(_CHECKSUM_PREFIX)
    if not is_intact:
        fix = 'Restore it from a copy, or delete it. If you changed it on purpose, remove its "checksum".'
        raise DamagedFile(f"{location}: the file is damaged. {fix}")
