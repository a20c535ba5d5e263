"""The names of YOLO's class numbers, from data.yaml, classes.txt or a .names file."""

import json
import re
from collections.abc import Collection
from typing import Any

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.core.text.yaml_text import YamlFault, parse_yaml
from shardline.dataset import limits
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.class_numbers import refuse_shifted

NAMES_FILE = re.compile(r"(?i)(^|/)(_?classes|labels|class_?names)\.txt$|\.(names|labels)$")
_OTHER_NAMES_FILE = re.compile(r"(?i)(^|/)(\w*(classes|names)|(label|class)_?list)\.txt$")
_NUMBERED_LINE = re.compile(r"(\d{1,9})\s*[\s:,;=]\s*(\S.*)")
_COMMENT = re.compile(r"#+ \S")  # a lone # is a class among characters
_HEADING = re.compile(r"(?i)_*(background|(class(es)?|label|category)?[ _]?(names?)?s?)_*:?")
_YAML_HEAD = 1_000_000  # the names may follow a long list of paths

Names = dict[int, str]
Sources = dict[str, dict[str, Any] | None]  # the files that name the classes, each with its content if it is YAML


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def is_names_source(files: DataFiles, name: str) -> bool:
    if is_yaml(name):
        return bool(re.search(r"(?im)^[ \t]*[\"']?names[\"']?\s*:", files.head(name, _YAML_HEAD)))
    return bool(NAMES_FILE.search(name))


def names_sources(files: DataFiles, label_files: Collection[str], findings: Findings) -> Sources:
    names = [name for name in sorted(files.sizes.keys() - label_files) if is_names_source(files, name)]
    if files.annotation_scope in names:
        names = [files.annotation_scope]
    return {name: _read_config(files, name, findings) if is_yaml(name) else None for name in names}


def _read_config(files: DataFiles, name: str, findings: Findings) -> dict[str, Any]:
    try:
        config = parse_yaml(files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES))
    except YamlFault as fault:
        raise bad_input(files.where(name), str(fault), "Correct the YAML.") from None
    return {key.lower(): value for key, value in config.items()} if isinstance(config, dict) else {}


def class_names(files: DataFiles, sources: Sources, used: Collection[int], findings: Findings) -> Names:
    """`used` are the class numbers in the label files, which show how a list is to be counted."""
    lists = {}
    for name, config in (sources or dict.fromkeys(filter(_OTHER_NAMES_FILE.search, files.ending_in(".txt")))).items():
        if config is not None:
            lists[name] = _names_in_config(config, files.where(name))
        else:
            text = files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES)
            lists[name] = _names_in_text(text, used, files.where(name))
    lists = lists or _names_in_notes(files, findings)
    classes = _agreed_names(files, lists)
    if not classes:
        findings.warn("no_class_names", "", "no data.yaml or classes.txt names the classes, so they go by number")
        return classes

    longest = max(lists, key=lambda name: len(lists[name]))
    fix = "Give each name its number, as in `names: {1: cat, 2: dog}` in data.yaml or `1 cat` in classes.txt."
    refuse_shifted(used, classes, files.where(longest), fix)
    if 0 in used and max(classes) not in used and _HEADING.fullmatch(classes.get(0, "-")):
        message = f"rows have class 0, {quoted(classes[0])}; if that line is no class, every name is off by one"
        findings.warn("class_numbers", longest, message)
    if 0 in classes and 0 not in used and 1 in used and classes[0].strip("_").lower() != "background":
        message = f"no row has class 0, {quoted(classes[0])}; if the rows count from 1, every name is off by one"
        findings.warn("class_numbers", longest, message)
    return classes


def _names_in_text(text: str, used: Collection[int], where: str) -> Names:
    """A blank line may be a deleted class that keeps its number, or only spacing."""
    lines = [line.strip() for line in text.rstrip().split("\n") if not _COMMENT.match(line)]
    filled = list(filter(None, lines))
    numbered = _numbered_lines(filled)
    if numbered and numbered.keys() >= set(used):
        return numbered
    by_line = {number: line for number, line in enumerate(lines) if line}
    without_blanks = dict(enumerate(filled))
    named_by_line = sum(number in by_line for number in used)
    named_without_blanks = sum(number in without_blanks for number in used)
    if named_by_line != named_without_blanks:
        return by_line if named_by_line > named_without_blanks else without_blanks
    for number in sorted(used):
        if by_line.get(number) != without_blanks.get(number):
            cause = (
                f"line {lines.index('') + 1} is blank, so class {number} may be "
                f"{quoted(by_line.get(number, ''))} or {quoted(without_blanks.get(number, ''))}"
            )
            raise bad_input(where, cause, "Delete the blank line, or write any name in it to keep its number.")
    return {number: name for number, name in without_blanks.items() if by_line.get(number) == name}


def _numbered_lines(lines: list[str]) -> Names:
    """From lines such as `0 cat` or `1: dog`. Empty unless they count up, as `10 euro` and `20 euro` do not."""
    matches = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    names = {int(match[1]): match[2].strip("\"', ") for match in matches}
    counts_up = list(names) in (list(range(len(lines))), list(range(1, len(lines) + 1)))
    return names if counts_up and len(set(names.values()) - {""}) == len(names) else {}


def _names_in_notes(files: DataFiles, findings: Findings) -> dict[str, Names]:
    """Label Studio lists the classes in notes.json too."""
    lists = {}
    for name in files.ending_in("notes.json"):
        try:
            categories = json.loads(files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES))["categories"]
            pairs = [(str(category["id"]), category["name"]) for category in categories]
        except (ValueError, RecursionError, KeyError, TypeError):
            continue
        if all(_is_id_and_name(key, value) for key, value in pairs):
            lists[name] = {int(key): value for key, value in pairs}
    return lists


def _names_in_config(config: dict[str, Any], where: str) -> Names:
    listed = config.get("names")
    if isinstance(listed, list):
        listed = {str(position): value for position, value in enumerate(listed)}
    if not isinstance(listed, dict) or not all(_is_id_and_name(key, value) for key, value in listed.items()):
        raise bad_input(where, "'names' is not a list of class names", "Write it as names: [cat, dog].")
    if config.get("nc") not in (None, str(len(listed))):
        cause = f"nc is {quoted(config['nc'])}, but there are {len(listed)} names"
        raise bad_input(where, cause, "Correct one of them.")
    return {int(key): value.strip() for key, value in listed.items()}


def _is_id_and_name(key: str, value: object) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", key) and isinstance(value, str) and value.strip())


def _agreed_names(files: DataFiles, lists: dict[str, Names]) -> Names:
    """LabelImg only ever appends to classes.txt, so a shorter list does not contradict a longer one."""
    agreed: dict[int, tuple[str, str]] = {}
    for name, classes in lists.items():
        for class_id, label in classes.items():
            first, origin = agreed.setdefault(class_id, (label, name))
            if first.casefold() != label.casefold():
                cause = f"class {class_id} is {quoted(first)} here, but {quoted(label)} in {files.where(name)}"
                raise bad_input(files.where(origin), cause, "Correct or remove the file that is wrong.")
    return {class_id: label for class_id, (label, _) in agreed.items()}
