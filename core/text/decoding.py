"""Decode text files of any encoding."""

import codecs
import re
from typing import NamedTuple

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WESTERN_ENCODINGS = ("cp1252", "mac_roman", "cp850")
_NON_LATIN_ENCODINGS = ["cp1251", "gb18030", "cp932", "cp949", "big5", "cp1253", "cp1255", "cp1256", "cp874"]
# Text made only of ASCII and the commonest Chinese or Japanese characters.
_COMMON_CHARACTERS = {
    "gb18030": rb"(?:[\x00-\x7f]|[\xb0-\xd7][\xa1-\xfe])+",
    "cp932": rb"(?:[\x00-\x7f]|[\x81-\x98][\x40-\xfc])+",
}
_LATIN_LETTERS = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßºª°–—’“”€£×\xa0")


class Decoded(NamedTuple):
    text: str  # with \n line ends and no byte order mark
    guessed: str  # the encoding if it had to be guessed, or else empty


def decode(content: bytes, declared: str = "") -> Decoded:
    """`declared` is the encoding that the file names. Editors often leave that stale, so UTF-8 is tried first."""
    if wide := _wide_encoding(content):
        return Decoded(_normalised(content.decode(wide, "replace")), guessed="")
    content = content.removeprefix(codecs.BOM_UTF8)
    candidates = ["utf-8"]
    if declared and not re.match(r"(?i)utf-?(16|32)", declared):  # the content has ruled those out
        candidates.append(declared)
    for encoding in candidates:
        try:
            return Decoded(_normalised(content.decode(encoding)), guessed="")
        except (ValueError, LookupError):
            continue
    encoding = _guess_encoding(content)
    return Decoded(_normalised(content.decode(encoding, "replace")), guessed=encoding)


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


def _guess_encoding(content: bytes) -> str:
    """Detectors go wrong on a few accents in ASCII, so they are asked only about whole words in another script."""
    words = re.findall(rb"[A-Za-z]*[\x80-\xff][A-Za-z\x80-\xff]*", content[:1_000_000])[:2000]
    letters = b"".join(words)
    non_ascii = bytes(byte for byte in letters if byte > 127)
    mostly_non_ascii = len(non_ascii) > 0.6 * len(letters)
    if mostly_non_ascii and any(len(word) > 1 for word in words):
        detected = _detect_non_latin_encoding(words)
        if detected:
            return detected

    def latin_letter_count(encoding: str) -> int:
        return sum(character.lower() in _LATIN_LETTERS for character in non_ascii.decode(encoding, "replace"))

    return max(_WESTERN_ENCODINGS, key=latin_letter_count)


def _detect_non_latin_encoding(words: list[bytes]) -> str:
    """Empty if none fits."""
    from charset_normalizer import from_bytes

    sample = b" ".join(words)
    repeats = 1 + 200 // len(sample)  # to give the detector some 200 bytes at least
    match = from_bytes(b" ".join([sample] * repeats), cp_isolation=_NON_LATIN_ENCODINGS).best()
    if not match:
        return ""
    if match.encoding == "cp949" and len(set(words)) < 5:
        # Nearly any few Chinese or Japanese characters are also valid Korean, which is rarer in label files.
        for encoding, pattern in _COMMON_CHARACTERS.items():
            if re.fullmatch(pattern, sample):
                return encoding
    return match.encoding


def _normalised(text: str) -> str:
    """Without a byte order mark, DOS's end-of-file mark or padding, and with one kind of line end."""
    text = text.lstrip("\ufeff").rstrip("\x1a\x00")
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    return text
