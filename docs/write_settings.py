"""Writes settings.md from the settings model: `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from shardline.core.settings.schema import Settings

PAGE = Path(__file__).with_name("settings.md")
HEAD = """\
# Settings

Give them in a YAML file (`--config FILE`), one at a time (`--set train.steps=500`), or both; `--set` wins. An unknown
key is an error that suggests the nearest. `make docs` writes this page from the settings model.

| Setting | Default | Meaning |
| --- | --- | --- |
"""


def rows(section: BaseModel, prefix: str = "") -> Iterator[str]:
    defaults = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from rows(value, f"{prefix}{name}.")
            continue
        meaning = " ".join((field.description or "").split())
        if get_origin(field.annotation) is Literal:
            meaning += " One of " + ", ".join(f"`{choice}`" for choice in get_args(field.annotation)) + "."
        yield f"| `{prefix}{name}` | {shown(defaults[name])} | {meaning} |\n"


def shown(default: object) -> str:
    if default in (None, [], {}, ""):
        return ""
    return f"`{default}`" if isinstance(default, str) else f"`{json.dumps(default)}`"


def page() -> str:
    return HEAD + "".join(rows(Settings()))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
