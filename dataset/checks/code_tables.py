"""Give classes that go by a code, such as /m/01yrx, n02123045 or 17, the names that a table in the data has."""

import csv
import json
import re
from collections import Counter

from shardline.core.data.label_map import LabelMap
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset import limits
from shardline.dataset.annotations import Findings, label_counts
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.mixing import FoundLabels

_CODE = re.compile(r"/[a-z]/\w+|[A-Za-z_]{0,5}\d+")
_TABLE_NAME = re.compile(r"(?i)(class|label|name|categor|synset|words|mapping|dict)[^/]*\.(csv|tsv|txt|json)$")
_ROW = re.compile(r"\"?([^\s,;:=|\"]+)\"?\s*[\s,;:=|]\s*(\S.*)")


def name_coded_classes(files: DataFiles, labels: FoundLabels, known: LabelMap | None, findings: Findings) -> None:
    """Codes that earlier runs or data.classes go by are kept."""
    reading = labels.reading
    codes = set(label_counts(reading.images))
    in_use = {*files.settings.classes, *(known or {}).values()}
    if not codes or reading.ids or not all(map(_CODE.fullmatch, codes)) or not codes.isdisjoint(in_use):
        return
    tables = {}
    for name in files.ending_in(""):
        is_candidate = _TABLE_NAME.search(name) and name not in labels.files and not files.index.has_namesake(name)
        if is_candidate and files.sizes[name] <= limits.MAX_SIDECAR_BYTES:
            tables[name] = _names_in(files, name, codes, findings)
    tables = {name: names for name, names in tables.items() if names}
    if not tables:
        return

    labels.files.update(tables)
    table, names = min(tables.items())
    for other, other_names in tables.items():
        if other_names != names:
            cause = f"it names the classes differently from {files.where(other)}"
            raise bad_input(files.where(table), cause, "Remove one of them, or give the names in data.classes.")
    for image in reading.images:
        image.instances = image.instances.relabelled(names)
    example = f"{quoted(min(codes))} is {quoted(names[min(codes)])}"
    findings.repaired(
        "class_names", table, f"names {counted(len(codes), 'class')} that the labels give by code: {example}"
    )


def _names_in(files: DataFiles, name: str, codes: set[str], findings: Findings) -> dict[str, str]:
    """The name of each code. Empty if the file is no table of names, or lacks some."""
    text = files.whole_set_text(name, Findings())
    entries = _json_entries(text) if name.lower().endswith(".json") else _row_entries(text)
    table = {_plain(code): value for code, value in entries if any(map(str.isalpha, value))}
    # A table of images and their classes repeats its values, and one of boxes its keys.
    if min(len(table), len(set(table.values()))) < 0.8 * (len(entries) - 1):
        return {}
    names = {code: table[_plain(code)] for code in codes if _plain(code) in table}
    if len(names) < len(codes):
        if len(names) > len(codes) / 2:
            message = f"has no name for the class {quoted(min(codes - names.keys()))}, so all go by their codes"
            findings.warn("no_class_names", name, message)
        return {}
    uses = Counter(value.casefold() for value in names.values())  # ImageNet has two classes called crane
    return {code: value if uses[value.casefold()] == 1 else f"{value} ({code})" for code, value in names.items()}


def _plain(code: str) -> str:
    """The folder 00014 is the class 14."""
    return (code.lstrip("0") or "0") if code.isdigit() else code


def _row_entries(text: str) -> list[tuple[str, str]]:
    """Each row's first cell and its second, which of several synonyms is the first."""
    entries = []
    for line in text.split("\n"):
        if row := _ROW.match(line.strip()):
            try:
                cells = next(csv.reader([re.sub(r"[\t;|]", ",", row[2])]))
            except csv.Error:
                return []
            entries.append((row[1], cells[0].strip()))
    return entries


def _json_entries(text: str) -> list[tuple[str, str]]:
    """From {"17": "cat"}, or from {"cat": 17}."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return []
    entries = []
    for key, value in document.items() if isinstance(document, dict) else ():
        if isinstance(value, str):
            entries.append((key, value.strip()))
        elif isinstance(value, int):
            entries.append((str(value), key.strip()))
    return entries
