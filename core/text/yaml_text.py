"""YAML as people type it. Every value stays text, so that `no`, `007` and `1e-3` mean what their reader needs."""

import re
from typing import Any

import yaml

from shardline.core.text.strings import printable, quoted

MAX_DEPTH = 100
MAX_VALUES = 500_000  # aliases can multiply a few lines into billions


class YamlFault(ValueError):
    """The message gives the line and the cause."""


def parse_yaml(text: str) -> Any:
    """Dictionaries, lists, strings and None."""
    has_tabs = bool(re.search(r"(?m)^ *\t", text))
    text = text.replace("\xa0", " ").replace("\u200b", "").expandtabs(8)
    try:
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "the file"
        hint = "; put a Windows path in single quotes" if "escape" in str(error.problem) else ""
        hint += "; indent with spaces only, not tabs" if has_tabs else ""
        raise YamlFault(printable(f"{line} is not valid YAML ({error.problem}{hint})")) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise YamlFault("this is not YAML text") from None
    except RecursionError:
        raise YamlFault(f"it is nested deeper than the limit of {MAX_DEPTH}") from None
    if len(documents) > 1:
        raise YamlFault(f"line {documents[1].start_mark.line + 1} starts a second YAML document")
    return _Builder().build(documents[0], 0) if documents else None


class _Builder:
    def __init__(self) -> None:
        self._values = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise YamlFault(f"it is past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        return None if node.tag.endswith(":null") else re.sub(r"^[“‘](.*)[”’]$", r"\1", node.value)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line, built = key.start_mark.line + 1, self.build(value, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise YamlFault(f"line {line} has a key that is not a name")
            if key.value == "<<" and isinstance(built, dict):
                merged |= built
            elif own.setdefault(key.value, built) != built:
                raise YamlFault(f"line {line} sets {quoted(key.value)} a second time")
        return merged | own
