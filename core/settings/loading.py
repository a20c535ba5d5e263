"""Settings from a YAML file and `--set KEY=VALUE`, with errors that name the key and the fix."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from shardline.core import storage
from shardline.core.errors import InputError, bad_input
from shardline.core.settings.schema import Settings
from shardline.core.text.strings import decode, printable, quoted
from shardline.core.text.yaml_text import YamlFault, parse_yaml

MAX_FILE_BYTES = 1_000_000


def load_settings(
    config: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    paths_are_here: bool = True,
) -> Settings:
    """The file's settings with `overrides` on top. Keys may be nested or dotted, and None means the default.

    Paths that are meant for a cluster's pods are not looked for on this machine.
    """
    from_file: dict[str, Any] = {}
    location = "" if config is None else storage.absolute(config)
    for key, value in _flatten(_read_file(location), location) if location else ():
        if from_file.setdefault(key, value) != value:
            raise bad_input(location, f"{key} is set twice", "Keep one of them.")
    overridden = dict(_flatten(overrides or {}, ""))
    flat = from_file | overridden

    def where(key: str) -> str:
        return _place(location if key in from_file and key not in overridden else "", key)

    values: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, last = key.split(".")
        place = values
        for section in sections:
            place = place.setdefault(section, {})
        if value is not None:
            place[last] = _as_typed(value, _TYPES[key], where(key))
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        path = ".".join(map(str, fault["loc"]))
        key = next((key for key in flat if f"{path}.".startswith(f"{key}.")), path)
        cause = re.sub(r"^(Input|Value error,) |, unable to parse.*", "", fault["msg"])
        cause = cause.removeprefix("String ")
        cause = f"{quoted(flat[key])} {cause}" if key in flat and cause.startswith("should") else cause
        raise bad_input(where(key) or "settings", printable(cause), "Correct the value.") from None
    return settings.model_copy(update={"data": settings.data.with_absolute_paths()}) if paths_are_here else settings


def settings_from_text(text: str, origin: str) -> Settings:
    """From YAML or JSON that came another way than in a file."""
    return load_settings(overrides=_parse(text, origin))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set` arguments as overrides. Values stay text until the setting's type is known."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            fix = "Write it as KEY=VALUE, such as train.steps=500."
            raise bad_input(f"--set {printable(assignment)}", f"there is no {'key' if equals else '='}", fix)
        overrides[key] = None if value in ("", "null") else re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
    return overrides


def _read_file(location: str) -> Mapping[str, Any]:
    if not storage.is_file(location):
        cause = "this is a folder" if storage.is_folder(location) else "there is no such file"
        raise bad_input(location, cause, "Give --config a YAML file of settings.")
    try:
        if storage.size(location) > MAX_FILE_BYTES:
            raise bad_input(location, "it is larger than the limit of 1 MB", "Give --config a YAML file of settings.")
        text = decode(storage.read_bytes(location)).text
    except OSError as error:
        raise bad_input(location, f"it cannot be read ({error.strerror})", "Check its permissions.") from None
    if re.search(r"(?m)^\s*(model|train_config)\s*:?\s*\{\s*$", text) and "num_classes" in text:
        raise bad_input(
            location, "this is an Object Detection API config", "Convert it with `shardline import-config`."
        )
    return _parse(text, location)


def _parse(text: str, location: str) -> Mapping[str, Any]:
    try:
        values = parse_yaml(text)
    except YamlFault as fault:
        raise bad_input(location, str(fault), "Correct the YAML.") from None
    if values is not None and not isinstance(values, dict):
        raise bad_input(location, "it holds no keys with values", "Write lines such as `train.steps: 500`.")
    return values or {}


def _types(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _types(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field.annotation


_TYPES = dict(_types(Settings))


def _place(location: str, key: str) -> str:
    return printable(f"{location}: {key}" if location else key)


def _flatten(values: Mapping[str, Any], location: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        key = prefix + re.sub(r"[\s-]+", "_", str(name).strip().lower())
        inside = [known for known in _TYPES if known.startswith(key + ".")]
        if key in _TYPES:
            yield key, value
        elif not inside:
            first = next(iter(value), "") if isinstance(value, Mapping) else ""
            raise _unknown(location, f"{key}.{first}" if first else key)
        elif isinstance(value, Mapping):
            yield from _flatten(value, location, key + ".")
        elif value is not None:
            fix = f"Set one of its keys, such as {inside[0]}; in YAML, put a space after each colon."
            raise bad_input(_place(location, key), f"this is a section, so it cannot be {quoted(value)}", fix)


def _unknown(location: str, key: str) -> InputError:
    def likeness(known: str) -> float:
        whole = difflib.SequenceMatcher(None, key[:100], known).ratio()
        return whole + difflib.SequenceMatcher(None, key.rpartition(".")[2][:100], known.rpartition(".")[2]).ratio()

    return bad_input(_place(location, key), "there is no such setting", f"Did you mean {max(_TYPES, key=likeness)}?")


def _parts(annotation: Any) -> list[Any]:
    """The type and all types within it. For a Literal, those are its choices."""
    inner = [part for argument in get_args(annotation) for part in _parts(argument)]
    return [get_origin(annotation) or annotation, *inner]


def _as_typed(value: Any, annotation: Any, where: str) -> Any:
    """Text in the spelling that pydantic takes for this type."""
    parts = _parts(annotation)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    if not isinstance(value, str):
        return value
    if any(container in parts for container in (tuple, list, dict)):
        try:
            return parse_yaml(value) if re.fullmatch(r"\[.*\]|\{.*\}", value) else value
        except YamlFault as fault:
            raise bad_input(where, str(fault), "Write a list as [first, second].") from None
    if Literal in parts:
        return value.strip().lower() if value.strip().lower() in parts else value
    if int in parts or float in parts:
        return _as_number(value.strip(), int in parts, where)
    return value.strip() if bool in parts else value


def _as_number(text: str, whole: bool, where: str) -> str | float:
    if re.fullmatch(r"[1-9]\d{0,2}" + ("[.,]" if whole else ",") + r"\d{3}", text):
        fix = "Write it without a thousands separator, and with a point for decimals."
        raise bad_input(where, f"{quoted(text)} can be read in two ways", fix)
    if whole and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d{1,2}", text):
        return float(text)
    return text.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", text) else text
