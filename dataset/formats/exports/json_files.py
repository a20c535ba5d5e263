"""JSON and JSON Lines files, and values of a shape that nothing guarantees."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, Unusable, number, unreadable, xs_and_ys
from shardline.dataset.files.data_files import DataFiles

_FIX = "Export it again."
_SPACE = re.compile(r"\s*")


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs) and (repeated := [key for key, value in pairs if values[key] != value]):
        raise ValueError(f"the key {quoted(repeated[0])} stands twice in one object")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeated_keys, strict=False)


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each of the JSON values that follow one another in the text, with the line where it starts."""
    line = 1
    previous_start = 0
    end = 0
    while (start := end + len(next(_SPACE.finditer(text, end))[0])) < len(text):
        line += text.count("\n", previous_start, start)
        previous_start = start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise unreadable("the JSON is nested too deeply") from None
        except ValueError as error:
            raise unreadable(f"the JSON is cut off or damaged ({error})") from None
        yield line, value


def parse_json(text: str) -> Any:
    """Raises Unusable."""
    values = [value for _, value in _values(text)]
    if len(values) != 1:
        raise unreadable("the file holds several JSON documents" if values else "the file is empty")
    return values[0]


def records_in(text: str) -> list[tuple[str, dict[str, Any]]]:
    """The objects of a JSON list or of JSON Lines, each with its place in the file. Raises Unusable."""
    records: list[tuple[str, Any]] = []
    for line, value in _values(text):
        if isinstance(value, list):
            records += [(f"entry {position}", item) for position, item in enumerate(value, len(records) + 1)]
        else:
            records.append((f"line {line}", value))
    if not text.strip():
        raise unreadable("the file is empty")
    for place, record in records:
        if not isinstance(record, dict):
            raise unreadable(f"{place} is not a JSON object")
    return records


def read_records(files: DataFiles, name: str, findings: Findings) -> list[tuple[str, dict[str, Any]]]:
    """`records_in` a file that the whole data set depends on. A fault is an error."""
    try:
        return records_in(files.whole_set_text(name, findings))
    except Unusable as fault:
        raise bad_input(files.where(name), str(fault), _FIX) from None


def damaged_beside(files: DataFiles, sound: Iterable[str], others: Iterable[str]) -> set[str]:
    """The damaged ones among the `others` that have an image's name and share a folder with a `sound` file."""
    folders = set(map(posixpath.dirname, sound))
    damaged = set()
    for name in others:
        if posixpath.dirname(name) in folders and files.index.has_namesake(name):
            try:
                parse_json(files.text(name, Findings()))
            except Unusable:  # it is no JSON at all, so it cannot show which format it was in
                damaged.add(name)
    return damaged


@lru_cache(maxsize=1024)
def plain_key(key: object) -> str:
    return re.sub(r"[\s_-]", "", str(key).lower())


def fields(value: object) -> dict[str, Any]:
    """An object's values by their keys in lower case and without underscores. Empty for any other value."""
    return {plain_key(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def first_of(record: dict[str, Any], *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def as_list(value: object) -> list[Any]:
    """A single value stands for a list of one, and null for an empty one."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def numbers(record: dict[str, Any], keys: tuple[str, ...], what: str) -> list[float]:
    return [number(record.get(key), f"{key} of {what}") for key in keys]


def points(value: object, what: str) -> tuple[list[float], list[float]]:
    """The xs and the ys of a list of [x, y]."""
    pairs = as_list(value)
    if not pairs or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise unreadable(f"{what} has no points of the form [x, y]")
    return xs_and_ys(pairs, what)
