"""Parse JSON whose text and lists are too large for memory.

ijson does not fit: it takes 1.5 to 2 times as long on COCO files, refuses the NaN that Python writes, and silently
keeps the last of a key that stands twice.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shardline.core.data.spool import Spool

MakeObject = Callable[[list[tuple[str, Any]]], Any]

_SPACE = re.compile(r"[ \t\n\r]*")
_LONGEST_OPEN_END = len("e-")  # of a number that a piece's end has cut, and that parses without it


def load_in_pieces(pieces: Iterable[str], make_object: MakeObject) -> Any:
    """As `json.loads` of the joined pieces, but each list that is a member of the outer object becomes a Spool.

    `make_object` is json's `object_pairs_hook`. An error's position is right only if there is one piece.
    """
    parser = _Parser(iter(pieces), make_object)
    document = make_object(list(parser.members())) if parser.takes("{") else parser.value()
    if parser.next_character():
        raise parser.error("Extra data")
    return document


class _Parser:
    """Steps through the two outer levels itself, and leaves every value inside them to `json`."""

    def __init__(self, pieces: Iterator[str], make_object: MakeObject) -> None:
        self._pieces = pieces
        self._decoder = json.JSONDecoder(object_pairs_hook=make_object, strict=False)
        self._text = ""
        self._position = 0

    def members(self) -> Iterator[tuple[str, Any]]:
        for _ in self._entries_until("}"):
            if self.next_character() != '"':
                raise self.error("Expecting property name enclosed in double quotes")
            key = self.value()
            if not self.takes(":"):
                raise self.error("Expecting ':' delimiter")
            if self.takes("["):
                yield key, Spool(self.value() for _ in self._entries_until("]"))
            else:
                yield key, self.value()

    def _entries_until(self, bracket: str) -> Iterator[None]:
        """Pauses at the start of each entry, for the caller to parse it."""
        if self.takes(bracket):
            return
        yield
        while self.takes(","):
            yield
        if not self.takes(bracket):
            raise self.error("Expecting ',' delimiter")

    def value(self) -> Any:
        self.next_character()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError:
                if self._read_on():
                    continue
                raise
            if end + _LONGEST_OPEN_END < len(self._text) or not self._read_on():
                self._position = end
                return value

    def takes(self, character: str) -> bool:
        """Whether it comes next. If so, it is passed."""
        if self.next_character() != character:
            return False
        self._position += 1
        return True

    def next_character(self) -> str:
        """After any white space. Empty at the end."""
        while True:
            if space := _SPACE.match(self._text, self._position):
                self._position = space.end()
            if self._position < len(self._text) or not self._read_on():
                return self._text[self._position : self._position + 1]

    def _read_on(self) -> bool:
        """At least doubles the unparsed text, so that a long value is tried only a few times. False at the end."""
        unparsed = self._text[self._position :]
        more = ""
        for piece in self._pieces:
            more += piece
            if len(more) > len(unparsed):
                break
        if more:
            self._text = unparsed + more
            self._position = 0
        return bool(more)

    def error(self, message: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self._text, self._position)
