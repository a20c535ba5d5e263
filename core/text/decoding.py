"""Decode text files of any encoding."""

import codecs
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

# What a guess chooses from. Labels are a few words, so each further encoding makes it wrong more often.
TEXT_CODE_PAGES = ("cp1252", "mac_roman", "cp1251", "cp932", "gb18030")
DOS_CODE_PAGES = ("cp850", "cp866", "cp932", "gb18030")  # in which Windows packs the names in a zip

# Each Asian encoding, with the superset that Windows really writes under its name.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}
_XML_DECLARATION = re.compile(rb"<\?xml[^>]{0,100}encoding=[\"']([\w.-]+)")
_WORD = re.compile(rb"(?:[A-Za-z]|[\x80-\xff][\x40-\x7e]?)+")  # in Shift JIS, a second byte may be an ASCII sign
# A word in Latin letters, in Cyrillic, or in Chinese or Japanese. The wrong code page seldom gives one.
_PLAUSIBLE = re.compile("(?=.*[A-Za-z])[A-ZÀ-ÞŒ]*[a-zß-ÿœ]*|[Ѐ-ӿ]([а-џґ]+|[А-Я]+)|[A-Z]*[ぁ-ヿ一-鿿]+[A-Z]*")
_MOST_WORDS = 500
_FEWEST_BYTES = 200  # that the detector can judge


class Decoded(NamedTuple):
    text: str  # with \n line ends and no byte order mark
    guessed: str  # the encoding if it had to be guessed, or else empty


def decode(content: bytes, named: str = "", shared: Callable[[], str] | None = None) -> Decoded:
    """`named` is the encoding that the user or the file names. That is often stale, so Unicode outranks it.

    `shared` gives the `guess_encoding` of this file and those around it. It is called only where that matters.
    """
    unicode = json.detect_encoding(content)  # by a byte order mark, or by the zeros of UTF-16
    if not unicode.startswith("utf-8") or content.isascii():
        return Decoded(_text(content, unicode), guessed="")
    is_utf8 = _is_in("utf-8", content)
    if is_utf8 and re.search(rb"[\xe0-\xff]", content):  # a mark or a character of three bytes is no accident
        return Decoded(_text(content, "utf-8"), guessed="")

    content = content.removeprefix(codecs.BOM_UTF8)
    named = codec_name(named)
    is_named = _is_in(named, content)
    encoding = named if is_named else (shared and shared()) or guess_encoding([content])
    # The GBK bytes of 猫 are also UTF-8 for è.
    if is_utf8 and not (encoding in _SUPERSETS.values() and _is_in(encoding, content)):
        return Decoded(_text(content, "utf-8"), guessed="")
    return Decoded(_text(content, encoding), guessed="" if is_named else encoding)


def guess_encoding(contents: Iterable[bytes], code_pages: tuple[str, ...] = TEXT_CODE_PAGES) -> str:
    """The encoding of those texts that are not Unicode. Empty if there are none."""
    words: set[bytes] = set()
    for content in contents:
        if len(words) < _MOST_WORDS and json.detect_encoding(content) == "utf-8" and not _is_in("utf-8", content):
            words.update(word for word in _WORD.findall(content) if not word.isascii())
    return _detect(b" ".join(sorted(words)[:_MOST_WORDS]), code_pages) if words else ""


@lru_cache(maxsize=256)
def _detect(words: bytes, code_pages: tuple[str, ...]) -> str:
    """The detector is made for prose. So it gets only the words in doubt, and ranks code pages but rejects none."""
    from charset_normalizer import from_bytes

    sample = b" ".join([words] * (1 + _FEWEST_BYTES // len(words)))
    ranked = from_bytes(sample, cp_isolation=list(code_pages), threshold=10, enable_fallback=False)
    plausible = {
        match.encoding: sum(bool(_PLAUSIBLE.fullmatch(word)) for word in str(match).split()) for match in ranked
    }
    return max(plausible, key=plausible.__getitem__) if any(plausible.values()) else code_pages[0]


def codec_name(name: str) -> str:
    """Python's name for an encoding of text. Empty if there is none."""
    with suppress(LookupError, ValueError):
        "a".encode(name)
        codec = codecs.lookup(name).name
        return _SUPERSETS.get(codec, codec)
    return ""


def declared_encoding(content: bytes) -> str:
    """The encoding that an XML declaration names. Empty for any other text, and for Unicode, which shows by itself."""
    declaration = _XML_DECLARATION.search(content[:200])
    codec = codec_name(declaration[1].decode()) if declaration else ""
    return "" if codec.startswith("utf") else codec


def foreign_words(text: str) -> str:
    """The first few words that depend on the encoding, for a person to check."""
    words = (word[:30] for word in re.findall(r"[A-Za-z\x80-\U0010ffff]+", text[:1_000_000]) if not word.isascii())
    return ", ".join(list(dict.fromkeys(words))[:3])


def whole_characters(start: bytes) -> bytes:
    """The start of a file, without a last character of UTF-8 that was cut in two."""
    try:
        _, length = codecs.utf_8_decode(start, "strict", False)
    except UnicodeDecodeError:
        return start
    return start[:length]


def _is_in(encoding: str, content: bytes) -> bool:
    try:
        content.decode(encoding)
    except (ValueError, LookupError):
        return False
    return True


def _text(content: bytes, encoding: str) -> str:
    """Without a byte order mark, DOS's end-of-file mark or padding, and with one kind of line end."""
    text = content.decode(encoding, "replace").lstrip("\ufeff").rstrip("\x1a\x00")
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    return text
