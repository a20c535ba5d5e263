"""YAML as people type it. Every value stays text, so that `no`, `007` and `1e-3` mean what their reader needs."""

import re
from typing import Any

import yaml

from shardline.core.text.display import printable, quoted

MAX_DEPTH = 100
MAX_VALUES = 500_000  # aliases can multiply a few lines into billions


class YamlFault(ValueError):
    """Text that cannot be read as YAML. The message gives the line and the cause."""


def parse_yaml(text: str) -> Any:
    """The document as dictionaries, lists, strings and None."""
    has_tabs = bool(re.search(r"(?m)^ *\t", text))
    # Text pasted from a web page brings no-break and zero-width spaces.
    text = text.replace("\xa0", " ").replace("\u200b", "").expandtabs(8)
    try:
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        raise YamlFault(_syntax_message(error, has_tabs)) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise YamlFault("this is not YAML text") from None
    except RecursionError:
        raise YamlFault(f"it is nested deeper than the limit of {MAX_DEPTH}") from None
    if len(documents) > 1:
        raise YamlFault(f"line {documents[1].start_mark.line + 1} starts a second YAML document")
    if not documents:
        return None
    return _Builder().build(documents[0], depth=0)


def _syntax_message(error: yaml.MarkedYAMLError, has_tabs: bool) -> str:
    place = f"line {error.problem_mark.line + 1}" if error.problem_mark else "the file"
    details = [str(error.problem)]
    if "escape" in str(error.problem):
        details.append("put a Windows path in single quotes")
    if has_tabs:
        details.append("indent with spaces only, not tabs")
    return printable(f"{place} is not valid YAML ({'; '.join(details)})")


class _Builder:
    """Turns PyYAML's nodes into plain values, within the limits on depth and size."""

    def __init__(self) -> None:
        self._value_count = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._value_count += 1
        if depth > MAX_DEPTH or self._value_count > MAX_VALUES:
            raise YamlFault(f"it is past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if node.tag.endswith(":null"):
            return None
        return re.sub(r"^[“‘](.*)[”’]$", r"\1", node.value)  # a word processor's curly quotes count as quotes

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}  # from YAML's merge key, `<<`; the mapping's own keys override these
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            built = self.build(value, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise YamlFault(f"line {line} has a key that is not a name")
            if key.value == "<<" and isinstance(built, dict):
                merged |= built
            elif key.value not in own:
                own[key.value] = built
            elif own[key.value] != built:
                raise YamlFault(f"line {line} sets {quoted(key.value)} a second time")
        return merged | own
