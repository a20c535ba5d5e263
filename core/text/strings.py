"""Text as people save it, and text that is safe to show."""

import codecs
import re
import unicodedata
from typing import NamedTuple

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WESTERN = ("cp1252", "mac_roman", "cp850")
_OTHER_SCRIPTS = ["cp1251", "gb18030", "cp932", "cp949", "big5", "cp1253", "cp1255", "cp1256", "cp874"]
_COMMON = {
    "gb18030": rb"(?:[\x00-\x7f]|[\xb0-\xd7][\xa1-\xfe])+",
    "cp932": rb"(?:[\x00-\x7f]|[\x81-\x98][\x40-\xfc])+",
}
_LATIN_LETTERS = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßºª°–—’“”€£×\xa0")


class Decoded(NamedTuple):
    text: str  # with \n line ends and no byte order mark
    guessed: str  # the encoding, where nothing in the file settles it


def decode(content: bytes, declared: str = "") -> Decoded:
    """`declared` is the encoding that the file names. Editors leave that stale, so valid UTF-8 outranks it."""
    if wide := _wide_encoding(content):
        return Decoded(_tidy(content.decode(wide, "replace")), "")
    content = content.removeprefix(codecs.BOM_UTF8)
    for encoding in ("utf-8", declared):
        if not re.match(r"(?i)utf-?(16|32)|$", encoding):
            try:
                return Decoded(_tidy(content.decode(encoding)), "")
            except (ValueError, LookupError):
                continue
    encoding = _guess(content)
    return Decoded(_tidy(content.decode(encoding, "replace")), encoding)


def _wide_encoding(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:200:2], content[1:200:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 > odd.count(0) else ""


def _guess(content: bytes) -> str:
    """Detectors go wrong on a few accents in ASCII, so they are asked only about whole words in another script."""
    words = re.findall(rb"[A-Za-z]*[\x80-\xff][A-Za-z\x80-\xff]*", content[:1_000_000])[:2000]
    sample = b" ".join(words)
    high = bytes(byte for byte in sample if byte > 127)
    if len(high) > 0.6 * sum(map(len, words)) and max(map(len, words)) > 1:
        from charset_normalizer import from_bytes

        if match := from_bytes(b" ".join([sample] * (1 + 200 // len(sample))), cp_isolation=_OTHER_SCRIPTS).best():
            if len(set(words)) >= 5 or match.encoding != "cp949":
                return match.encoding
            # Nearly any few Chinese or Japanese characters are also valid Korean, which is rarer in label files.
            return next((name for name, common in _COMMON.items() if re.fullmatch(common, sample)), match.encoding)
    return max(_WESTERN, key=lambda page: sum(c.lower() in _LATIN_LETTERS for c in high.decode(page, "replace")))


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\x1a\x00").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """`text` with escapes in place of whatever a terminal would obey or could not print."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    reorders = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return reorders or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")


def quoted(value: object) -> str:
    """A user's value, short enough for a message."""
    text = printable(str(value)[:200])
    return f"'{text}'" if len(text) <= 80 else f"'{text[:77]}…'"


def counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith(("x", "s")) else "s"
    return f"{number:,} {noun}{ending}"
