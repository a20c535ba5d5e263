"""Protobuf text read without its schema, remembering which fields were used.

Protobuf's own parser needs the schema, which only the Object Detection API has. Its tokenizer does the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from google.protobuf import text_format

MAX_DEPTH = 50
CLOSERS = {"{": "}", "<": ">"}


@dataclass
class Node:
    """A field, which has either a value or further fields."""

    name: str = ""
    value: str | None = None
    fields: list["Node"] = field(default_factory=list)
    used: bool = False

    def find_all(self, path: str) -> list["Node"]:
        """The fields at a dotted path, in which * is any name."""
        nodes = [self]
        for name in path.split("."):
            nodes = [child for node in nodes for child in node.fields if name in ("*", child.name)]
        return nodes

    def take_all(self, path: str) -> list[str]:
        """The values at a path, which are marked as used."""
        nodes = [node for node in self.find_all(path) if node.value is not None]
        for node in nodes:
            node.used = True
        return [str(node.value) for node in nodes]

    def take(self, path: str) -> str | None:
        """Like `take_all`, but only the last value, which is the one that protobuf keeps."""
        values = self.take_all(path)
        return values[-1] if values else None

    def _any_used(self) -> bool:
        return self.used or any(child._any_used() for child in self.fields)

    def unused(self, prefix: str = "") -> Iterator[str]:
        """Every field that was not used. A message of which nothing was used is named once, with what it holds."""
        for child in self.fields:
            if child._any_used():
                yield from child.unused(f"{prefix}{child.name}.")
            elif child.value is not None:
                yield f"{prefix}{child.name}: {child.value}"
            elif child.fields:
                distinct_names = dict.fromkeys(inner.name for inner in child.fields)
                yield f"{prefix}{child.name} ({', '.join(distinct_names)})"
            else:
                yield f"{prefix}{child.name}"


def parse_text_proto(text: str) -> Node:
    """Raises text_format.ParseError, which names the line and column."""
    tokens = text_format.Tokenizer(text.split("\n"))
    return Node(fields=_parse_message(tokens, closer="", depth=0))


def _parse_message(tokens: text_format.Tokenizer, closer: str, depth: int) -> list[Node]:
    """The fields up to the bracket `closer`, or without one, up to the end of the text."""
    if depth > MAX_DEPTH:
        raise tokens.ParseError(f"Nested deeper than {MAX_DEPTH} levels.")
    nodes: list[Node] = []
    while not tokens.AtEnd():
        if closer and tokens.TryConsume(closer):
            return nodes
        nodes.extend(_parse_field(tokens, depth))
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    if closer:
        raise tokens.ParseError(f'Expected "{closer}".')
    return nodes


def _parse_field(tokens: text_format.Tokenizer, depth: int) -> list[Node]:
    """One node for `name: value`, and one for each value in `name: [first, second]`."""
    name = tokens.ConsumeIdentifier()
    tokens.TryConsume(":")
    if not tokens.TryConsume("["):
        return [_parse_value(tokens, name, depth)]
    nodes = []
    while not tokens.TryConsume("]"):
        nodes.append(_parse_value(tokens, name, depth))
        tokens.TryConsume(",")
    return nodes


def _parse_value(tokens: text_format.Tokenizer, name: str, depth: int) -> Node:
    token = tokens.token
    if token.startswith(("'", '"')):
        return Node(name, tokens.ConsumeString())
    if token in CLOSERS:
        tokens.NextToken()
        return Node(name, fields=_parse_message(tokens, CLOSERS[token], depth + 1))
    if token[:1].isalnum() or token.startswith(("-", "+", ".")):
        tokens.NextToken()
        return Node(name, token)
    raise tokens.ParseError(f"Expected a value for {name}.")
