"""Decode text files of any encoding."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from shardline.core.text.code_pages import (
    MOST_WORDS,
    OF_TEXT,
    CodePages,
    could_be_accidental,
    guess_encoding,
    is_garbled_chinese,
    non_ascii_words,
)

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_XML_DECLARATION = re.compile(rb"<\?xml[^>]{0,100}encoding=[\"']([\w.-]+)")
# The Asian encodings, each with the superset that Windows really writes under its name.
_ASIAN_ENCODINGS = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "gb18030": "gb18030",
    "shift_jis": "cp932",
    "cp932": "cp932",
    "euc_jp": "euc_jp",
    "euc_kr": "cp949",
    "cp949": "cp949",
    "big5": "cp950",
    "cp950": "cp950",
}


class Decoded(NamedTuple):
    text: str  # with \n line ends and no byte order mark
    guessed: str  # the encoding if it had to be guessed, or else empty


def decode(content: bytes, declared: str = "", shared: Callable[[], str] = lambda: "") -> Decoded:
    """`declared` is the encoding that the file names. Editors often leave that stale, so plausible UTF-8 outranks it.

    `shared` gives the `shared_encoding` of the files around this one. It is called only where that matters.
    """
    if wide := _wide_encoding(content):
        return Decoded(_normalised(content.decode(wide, "replace")), guessed="")
    has_mark = content.startswith(codecs.BOM_UTF8)
    content = content.removeprefix(codecs.BOM_UTF8)
    declared = _legacy_codec(declared)

    text = _strictly(content, "utf-8")
    if text is not None:
        if has_mark or content.isascii() or not could_be_accidental(non_ascii_words(content)):
            return Decoded(text, guessed="")
        encoding = declared if declared in _ASIAN_ENCODINGS else shared()
        if encoding in _ASIAN_ENCODINGS and (legacy_text := _strictly(content, encoding)):
            return Decoded(legacy_text, guessed="" if encoding == declared else encoding)
        return Decoded(text, guessed="")

    if declared and (text := _strictly(content, declared)):
        return Decoded(text, guessed="")
    if (encoding := shared()) and (text := _strictly(content, encoding)):
        return Decoded(text, guessed=encoding)
    encoding = guess_encoding(non_ascii_words(content))
    return Decoded(_normalised(content.decode(encoding, "replace")), guessed=encoding)


def shared_encoding(contents: Iterable[bytes], code_pages: CodePages = OF_TEXT) -> str:
    """The legacy encoding that these texts show together. Empty if they give no reason to doubt UTF-8."""
    declarations: Counter[str] = Counter()
    legacy_words: set[bytes] = set()
    doubtful_words: set[bytes] = set()
    known_words: set[str] = set()
    for content in contents:
        if content.isascii() or _wide_encoding(content):
            continue
        words = non_ascii_words(content.removeprefix(codecs.BOM_UTF8))
        if _strictly(content, "utf-8") is None:
            legacy_words.update(words)
            if declared := _legacy_codec(declared_encoding(content)):
                declarations[declared] += 1
        elif could_be_accidental(words) and not content.startswith(codecs.BOM_UTF8):
            doubtful_words.update(words)
        else:
            known_words.update(word.decode(errors="replace") for word in words)

    if declarations:
        return declarations.most_common(1)[0][0]
    if not legacy_words:
        return "gb18030" if is_garbled_chinese(sorted(doubtful_words)) else ""
    encoding = guess_encoding(sorted(legacy_words)[:MOST_WORDS], code_pages, known_words)
    if doubtful_words and encoding in code_pages.non_latin:  # then they are more words to go by
        encoding = guess_encoding(sorted(legacy_words | doubtful_words)[:MOST_WORDS], code_pages, known_words)
    return encoding


def declared_encoding(content: bytes) -> str:
    """The encoding that an XML declaration names. Empty for any other text."""
    declaration = _XML_DECLARATION.search(content[:200])
    return declaration[1].decode() if declaration else ""


def whole_characters(start: bytes) -> bytes:
    """The start of a file, without a last character of UTF-8 that was cut in two."""
    try:
        _, length = codecs.utf_8_decode(start, "strict", False)
    except UnicodeDecodeError:
        return start
    return start[:length]


def _legacy_codec(name: str) -> str:
    """Python's name for an encoding. Empty if it is unknown or one of Unicode's, which show in the content."""
    try:
        codec = codecs.lookup(name).name
    except (LookupError, ValueError):
        return ""
    return "" if codec.startswith("utf") else _ASIAN_ENCODINGS.get(codec, codec)


def _strictly(content: bytes, encoding: str) -> str | None:
    try:
        return _normalised(content.decode(encoding))
    except (ValueError, LookupError):
        return None


def _wide_encoding(content: bytes) -> str:
    """The kind of UTF-16 or UTF-32 that the content is in. Empty if it is in neither."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in its ASCII characters, where every other byte is zero.
    even_bytes = content[0:200:2]
    odd_bytes = content[1:200:2]
    if odd_bytes.count(0) > len(odd_bytes) / 2 > even_bytes.count(0):
        return "utf-16-le"
    if even_bytes.count(0) > len(even_bytes) / 2 > odd_bytes.count(0):
        return "utf-16-be"
    return ""


def _normalised(text: str) -> str:
    """Without a byte order mark, DOS's end-of-file mark or padding, and with one kind of line end."""
    text = text.lstrip("\ufeff").rstrip("\x1a\x00")
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    return text
