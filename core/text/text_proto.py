"""Protobuf text read without its schema, remembering which fields were used."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from google.protobuf import text_format

MAX_DEPTH = 50
CLOSERS = {"{": "}", "<": ">"}


@dataclass
class Node:
    """A field: a value, or a message of further fields."""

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
        nodes = [node for node in self.find_all(path) if node.value is not None]
        for node in nodes:
            node.used = True
        return [str(node.value) for node in nodes]

    def take(self, path: str) -> str | None:
        return next(reversed(self.take_all(path)), None)

    def _touched(self) -> bool:
        return self.used or any(child._touched() for child in self.fields)

    def unused(self, prefix: str = "") -> Iterator[str]:
        """Every field that was not used. A message of which nothing was used is named once, with what it holds."""
        for child in self.fields:
            if child._touched():
                yield from child.unused(f"{prefix}{child.name}.")
            elif child.value is not None:
                yield f"{prefix}{child.name}: {child.value}"
            else:
                inside = ", ".join(dict.fromkeys(inner.name for inner in child.fields))
                yield f"{prefix}{child.name}" + (f" ({inside})" if inside else "")


def parse_text_proto(text: str) -> Node:
    """Raises text_format.ParseError, which names the line and column."""
    return Node(fields=_fields(text_format.Tokenizer(text.splitlines()), closer="", depth=0))


def _fields(tokens: text_format.Tokenizer, closer: str, depth: int) -> list[Node]:
    nodes = []
    if depth > MAX_DEPTH:
        raise tokens.ParseError(f"Nested deeper than {MAX_DEPTH} levels.")
    while not (tokens.TryConsume(closer) if closer else tokens.AtEnd()):
        if tokens.AtEnd():
            raise tokens.ParseError(f'Expected "{closer}".')
        name = tokens.ConsumeIdentifier()
        tokens.TryConsume(":")
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                nodes.append(_field(tokens, name, depth))
                tokens.TryConsume(",")
        else:
            nodes.append(_field(tokens, name, depth))
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    return nodes


def _field(tokens: text_format.Tokenizer, name: str, depth: int) -> Node:
    token = tokens.token
    if token[:1] in ("'", '"'):
        return Node(name, tokens.ConsumeString())
    if token not in CLOSERS and not (token[:1].isalnum() or token[:1] in ("-", "+", ".")):
        raise tokens.ParseError(f"Expected a value for {name}.")
    tokens.NextToken()
    return Node(name, fields=_fields(tokens, CLOSERS[token], depth + 1)) if token in CLOSERS else Node(name, token)
