"""Settings from a YAML file and `--set KEY=VALUE`, with errors that name the key and the fix."""

import difflib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.settings import Settings


def load_settings(config: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """The file's settings with `overrides` on top. Override keys are dotted, such as `train.steps`."""
    values = yaml.safe_load(storage.read_bytes(storage.absolute(config))) or {} if config else {}
    for key, value in (overrides or {}).items():
        *sections, last = key.split(".")
        place = values
        for section in sections:
            place = place.setdefault(section, {})
        place[last] = value
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            nearest = difflib.get_close_matches(key, _keys(Settings), 1, 0)[0]
            raise bad_input(key, "there is no such setting", f"Did you mean {nearest}?") from None
        raise bad_input(key, fault["msg"], "Correct the value.") from None
    return settings.model_copy(update={"data": settings.data.with_absolute_paths()})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set` arguments as overrides."""
    return {key: yaml.safe_load(value) for key, _, value in (text.partition("=") for text in assignments)}


def _keys(model: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(prefix + name)
        if isinstance(field.default, BaseModel):
            keys += _keys(type(field.default), f"{prefix}{name}.")
    return keys
