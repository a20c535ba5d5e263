"""Settings from a YAML file and `--set KEY=VALUE`, with errors that name the key and the fix."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ValidationError

from shardline.core import storage
from shardline.core.errors import InputError, bad_input
from shardline.core.settings.schema import Settings
from shardline.core.text.decoding import decode
from shardline.core.text.display import printable, quoted
from shardline.core.text.yaml_text import YamlFault, parse_yaml

MAX_FILE_BYTES = 1_000_000
_CLASSES = "data.classes"
_CONFIG_FIX = "Give --config a YAML file of settings."


def _setting_types(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _setting_types(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field.annotation


_TYPES = dict(_setting_types(Settings))  # the type of every setting, by its dotted key


class _Given(NamedTuple):
    """A setting as the user gave it."""

    value: Any
    file: str  # empty for an override


def load_settings(
    config: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    paths_are_here: bool = True,
) -> Settings:
    """The file's settings with `overrides` on top. Keys may be nested or dotted, and None means the default.

    `paths_are_here=False` is for paths that are meant for a cluster's pods: they are not looked for on this machine.
    """
    given = {} if config is None else _given_in_file(storage.absolute(config))
    for key, value in _flatten(overrides or {}, file=""):
        given[key] = _Given(value, file="")
    _gather_classes(given)
    try:
        settings = Settings.model_validate(_nested(given))
    except ValidationError as error:
        raise _invalid_value(error, given) from None
    if not paths_are_here:
        return settings
    return settings.model_copy(update={"data": settings.data.with_absolute_paths()})


def with_more_data(settings: Settings, more: Iterable[str | os.PathLike[str]]) -> Settings:
    """A command's DATA after the first travel in `data.more`, so that a pipeline keeps its one parameter `data`."""
    locations = (*map(storage.absolute, more), *settings.data.more)
    return settings.model_copy(update={"data": settings.data.model_copy(update={"more": locations})})


def settings_from_text(text: str, origin: str) -> Settings:
    """Settings from YAML or JSON that is not in a file. `origin` names it in errors."""
    return load_settings(overrides=_parse(text, origin))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set` arguments as overrides. Values stay text until the setting's type is known."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            cause = "there is no key" if equals else "there is no ="
            raise bad_input(f"--set {printable(assignment)}", cause, "Write it as KEY=VALUE, such as train.steps=500.")
        overrides[key] = None if value in ("", "null") else _unquoted(value)
    return overrides


def _unquoted(value: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", value)


def _given_in_file(location: str) -> dict[str, _Given]:
    given: dict[str, _Given] = {}
    for key, value in _flatten(_read_file(location), location):
        if key in given and given[key].value != value:
            raise bad_input(location, f"{key} is set twice", "Keep one of them.")
        given[key] = _Given(value, location)
    return given


def _read_file(location: str) -> Mapping[str, Any]:
    if not storage.is_file(location):
        cause = "this is a folder" if storage.is_folder(location) else "there is no such file"
        raise bad_input(location, cause, _CONFIG_FIX)
    try:
        if storage.size(location) > MAX_FILE_BYTES:
            raise bad_input(location, "it is larger than the limit of 1 MB", _CONFIG_FIX)
        text = decode(storage.read_bytes(location)).text
    except OSError as error:
        raise bad_input(location, f"it cannot be read ({error.strerror})", "Check its permissions.") from None
    if _is_object_detection_config(text):
        fix = "Convert it with `shardline import-config`."
        raise bad_input(location, "this is an Object Detection API config", fix)
    return _parse(text, location)


def _is_object_detection_config(text: str) -> bool:
    opens_a_block = re.search(r"(?m)^\s*(model|train_config)\s*:?\s*\{\s*$", text)
    return opens_a_block is not None and "num_classes" in text


def _parse(text: str, location: str) -> Mapping[str, Any]:
    try:
        values = parse_yaml(text)
    except YamlFault as fault:
        raise bad_input(location, str(fault), "Correct the YAML.") from None
    if values is not None and not isinstance(values, dict):
        raise bad_input(location, "it holds no keys with values", "Write lines such as `train.steps: 500`.")
    return values or {}


def dotted_key(typed: str) -> str:
    """A key may be typed in any case, with hyphens or spaces for underscores."""
    return re.sub(r"[\s-]+", "_", typed.strip().lower())


def _flatten(values: Mapping[str, Any], file: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted key and value."""
    for name, value in values.items():
        key = prefix + dotted_key(str(name))
        keys_in_section = [known for known in _TYPES if known.startswith(key + ".")]
        if key in _TYPES:
            yield key, value
        elif key.startswith(_CLASSES + "."):  # what follows is a class's name, which stays as it was typed
            typed_key = prefix + str(name).strip()
            yield _CLASSES + typed_key[len(_CLASSES) :], value
        elif not keys_in_section:
            # For a misspelled section, its first key makes the suggestion better.
            first_inner_key = next(iter(value), "") if isinstance(value, Mapping) else ""
            raise _unknown_setting(file, f"{key}.{first_inner_key}" if first_inner_key else key)
        elif isinstance(value, Mapping):
            yield from _flatten(value, file, key + ".")
        elif value is not None:
            fix = f"Set one of its keys, such as {keys_in_section[0]}; in YAML, put a space after each colon."
            raise bad_input(_where(file, key), f"this is a section, so it cannot be {quoted(value)}", fix)


def _gather_classes(given: dict[str, _Given]) -> None:
    """Move each `data.classes.NAME` into `data.classes`, on top of what that holds."""
    keys = [key for key in given if key.startswith(_CLASSES + ".")]
    if not keys:
        return
    entries = {key.removeprefix(_CLASSES + "."): given.pop(key).value for key in keys}
    whole, file = given.get(_CLASSES, _Given(None, file=""))
    whole = _coerced(whole or {}, _TYPES[_CLASSES], _where(file, _CLASSES))
    if isinstance(whole, Mapping):  # anything else is refused with the other invalid values
        given[_CLASSES] = _Given({**whole, **entries}, file)


def _nested(given: Mapping[str, _Given]) -> dict[str, Any]:
    """The values as pydantic takes them: a dictionary for each section, and nothing where the default applies."""
    nested: dict[str, Any] = {}
    for key, (value, file) in given.items():
        *section_names, name = key.split(".")
        section = nested
        for section_name in section_names:
            section = section.setdefault(section_name, {})
        if value is not None:
            section[name] = _coerced(value, _TYPES[key], _where(file, key))
    return nested


def _where(file: str, key: str) -> str:
    """How an error names a setting."""
    return printable(f"{file}: {key}" if file else key)


def _unknown_setting(file: str, key: str) -> InputError:
    def ratio(typed: str, known: str) -> float:
        return difflib.SequenceMatcher(None, typed[:100], known).ratio()

    def similarity(known: str) -> float:
        # The last part also counts by itself, so that a name in the wrong section is found.
        return ratio(key, known) + ratio(key.rpartition(".")[2], known.rpartition(".")[2])

    nearest = max(_TYPES, key=similarity)
    return bad_input(_where(file, key), "there is no such setting", f"Did you mean {nearest}?")


def _invalid_value(error: ValidationError, given: Mapping[str, _Given]) -> InputError:
    """pydantic's first complaint, as a sentence about the value that the user gave."""
    complaint = error.errors()[0]
    cause = re.sub(r"^(Input|Value error,) |, unable to parse.*", "", complaint["msg"]).removeprefix("String ")
    path = ".".join(str(part) for part in complaint["loc"])  # may go on into a list, as in model.image_size.0
    where = printable(path) or "settings"
    for key, (value, file) in given.items():
        if path == key or path.startswith(f"{key}."):
            where = _where(file, key)
            if cause.startswith("should"):
                cause = f"{quoted(value)} {cause}"
            break
    return bad_input(where, printable(cause), "Correct the value.")


def _types_within(annotation: Any) -> list[Any]:
    """The type and all types within it. For a Literal, those are its choices."""
    types = [get_origin(annotation) or annotation]
    for argument in get_args(annotation):
        types.extend(_types_within(argument))
    return types


def _coerced(value: Any, annotation: Any, where: str) -> Any:
    """The value in the form that pydantic takes for a setting of this type."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    if not isinstance(value, str):
        return value
    types = _types_within(annotation)
    if any(container in types for container in (tuple, list, dict)):
        return _as_collection(value, where)
    if Literal in types:
        choice = value.strip().lower()
        return choice if choice in types else value
    if int in types or float in types:
        return _as_number(value.strip(), where, is_integer=int in types)
    if bool in types:
        return value.strip()
    return value


def _as_collection(text: str, where: str) -> Any:
    """Text in brackets or braces is YAML. Other text is left to the setting's own validator."""
    if not re.fullmatch(r"\[.*\]|\{.*\}", text):
        return text
    try:
        return parse_yaml(text)
    except YamlFault as fault:
        raise bad_input(where, str(fault), "Write a list as [first, second].") from None


def _as_number(text: str, where: str, is_integer: bool) -> str | float:
    """Accepts a decimal comma, and 1e3 for an integer. Refuses 1,500, whose meaning depends on the country."""
    thousands_separator = "[.,]" if is_integer else ","
    if re.fullmatch(r"[1-9]\d{0,2}" + thousands_separator + r"\d{3}", text):
        fix = "Write it without a thousands separator, and with a point for decimals."
        raise bad_input(where, f"{quoted(text)} can be read in two ways", fix)
    if is_integer and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d{1,2}", text):
        return float(text)
    if re.fullmatch(r"-?\d+,\d+", text):
        return text.replace(",", ".")
    return text
