"""Writes the references to the settings, the commands and the Python interface: `make docs`."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from enum import EnumType
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel

import shardline
from shardline.cli.main import app
from shardline.core.settings.schema import Settings

DOCS = Path(__file__).parent
WIDTH = 100
GENERATED = "<!-- `make docs` writes this page from the code. -->"
PYTHON_HEAD = """\
# Python

Each [command](commands.md) is a function of `shardline`, and its flags are the keywords. `--set` is `settings`. A path
may be a `Path`, DATA a list, and MODEL a `RunResult` or a `Model`. A result prints as the command does, and its
`to_dict()` is the command's `--json`. Progress and warnings go to standard error.

No function changes your program's environment variables or its Keras, since training runs in child processes.
`isolated=False` uses your process instead, and sets its TensorFlow up for Keras 2."""


def settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "Give them in a YAML file (`--config FILE`), one at a time (`--set train.steps=500`), or both; `--set` wins.\n"
        "An unknown key is an error that suggests the nearest. Defaults are in brackets."
    )
    yield from _section(Settings(), "")


def _section(section: BaseModel, prefix: str) -> Iterator[str]:
    defaults = section.model_dump(mode="json")
    inner = {name: value for name, value in section if isinstance(value, BaseModel)}
    entries = []
    for name, field in type(section).model_fields.items():
        if name in inner:
            continue
        meaning = field.description or ""
        if get_origin(field.annotation) is Literal:
            meaning += " One of " + ", ".join(f"`{choice}`" for choice in _choices(field.annotation)) + "."
        entries.append(_entry(prefix + name, meaning, defaults[name]))
    yield "\n".join(entries)
    for name, value in inner.items():
        yield f"## {name}"
        yield from _section(value, f"{prefix}{name}.")


def commands() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    entries = {name: dict(_parameters(command)) for name, command in group.commands.items()}
    uses = Counter(entry for of_command in entries.values() for entry in of_command.values())
    # Where one option has several meanings, only the commonest is shared.
    shared = {entry.split("`")[1]: entry for entry, count in reversed(uses.most_common()) if count > 1}.values()
    yield "# Commands"
    yield "`shardline COMMAND --help` prints the same. Defaults are in brackets. Several commands take these:"
    yield "\n".join(sorted(shared))
    for name, of_command in entries.items():
        yield f"## {name}"
        yield inspect.cleandoc(group.commands[name].help)
        yield _code(f"shardline {name}", *of_command)
        yield "\n".join(entry for entry in of_command.values() if entry not in shared)


def _parameters(command: Any) -> Iterator[tuple[str, str]]:
    """Each one's form in the usage line, and its entry."""
    for parameter in command.params:
        if parameter.hidden:
            continue
        if parameter.param_type_name == "argument":
            form = (parameter.metavar or parameter.name.upper()).strip("[]")
        else:
            form = "/".join(parameter.opts)
            if not parameter.is_flag:
                choices = "|".join(_choices(inspect.unwrap(command.callback).__annotations__[parameter.name]))
                form += f" {parameter.metavar or choices or parameter.name.upper()}"
        yield form if parameter.required else f"[{form}]", _entry(form, parameter.help, parameter.default or None)


def _choices(annotation: object) -> list[str]:
    if isinstance(annotation, EnumType):
        return [choice.value for choice in annotation]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def python() -> Iterator[str]:
    public = [getattr(shardline, name) for name in shardline.__all__]
    yield PYTHON_HEAD
    yield "## Functions"
    for function in filter(inspect.isfunction, public):
        yield f"### {function.__name__}"
        yield _code(*re.split("(?<=,) ", f"shardline.{_signature(function)}"))
        yield _docstring(function)
    yield "## Classes"
    for kind in filter(inspect.isclass, public):
        yield f"### {kind.__name__}"
        yield _docstring(kind)
        yield from _members(kind)


def _members(kind: type) -> Iterator[str]:
    fields = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", ())
    if fields := [f"`{name}`" for name in fields if not name.startswith("_")]:
        yield f"Fields: {', '.join(fields)}."
    for name, member in vars(kind).items():
        if name.startswith(("_", "model_")):  # pydantic adds the latter
            continue
        if isinstance(member, property):
            yield f"`{name}`: {_docstring(member)}".removesuffix(": ")
        elif inspect.isfunction(member) and member.__doc__:  # the others serve the commands
            yield f"`{_signature(member)}`: {_docstring(member)}"


def _signature(function: Callable[..., Any]) -> str:
    """Only the result has its type, since the parameters' aliases would say little."""
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    result = re.sub(r"\w+\.|'", "", inspect.formatannotation(signature.return_annotation))
    return f"{function.__name__}{inspect.Signature(bare)} -> {result}"


def _docstring(public: object) -> str:
    """With each example at the prompt as a block of code."""
    text = inspect.cleandoc(public.__doc__ or "")
    return re.sub(r"^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", text, flags=re.MULTILINE)


def _code(first: str, *words: str) -> str:
    """An indented block, whose lines break only between the words."""
    lines = [f"    {first}"]
    for word in words:
        if len(lines[-1]) + len(word) < WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(f"        {word}")
    return "\n".join(lines)


def _entry(name: str, meaning: str, default: object) -> str:
    entry = f"- `{name}`"
    if default not in (None, [], {}, ""):
        entry += f" [`{default if isinstance(default, str) else json.dumps(default)}`]"
    return f"{entry}: {' '.join(meaning.split())}"


def pages() -> dict[Path, str]:
    writers = (settings, commands, python)
    return {DOCS / f"{write.__name__}.md": "\n\n".join([GENERATED, *filter(None, write())]) + "\n" for write in writers}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
