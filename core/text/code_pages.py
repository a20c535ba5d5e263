"""Guess the legacy encoding of some words, and tell whether text is UTF-8 only by accident."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple


class CodePages(NamedTuple):
    """The encodings to choose among. Of Western ones that fit equally well, the first wins."""

    western: tuple[str, ...]
    non_latin: tuple[str, ...]


_ASIAN = ("gb18030", "cp932", "cp949", "big5")
OF_TEXT = CodePages(("cp1252", "mac_roman", "cp850"), ("cp1251", *_ASIAN, "cp1253", "cp1255", "cp1256", "cp874"))
OF_ZIPS = CodePages(("cp850", "cp1252"), ("cp866", *_ASIAN, "cp874"))  # Windows packs names in its DOS code page

# These cannot be told from the Western ones by their letters, only by words that are also there in UTF-8.
_OTHER_LATIN = ("cp1250", "cp1254", "cp1257", "cp852")
# Text made only of ASCII and the commonest Chinese or Japanese characters.
_COMMON_CHARACTERS = {
    "gb18030": rb"(?:[\x00-\x7f]|[\xb0-\xd7][\xa1-\xfe])+",
    "cp932": rb"(?:[\x00-\x7f]|[\x81-\x98][\x40-\xfc])+",
}
_TWO_KANA = re.compile(rb"(?:\x82[\x9f-\xf1]|\x83[\x40-\x96]){2}")  # in Shift JIS
_FEWEST_KOREAN_BYTES = 12
_LATIN_LETTERS = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßºª°–—’“”€£×\xa0")
_FIRST_OF_THREE_BYTES = "\u0800"
MOST_WORDS = 2000


def non_ascii_words(content: bytes) -> list[bytes]:
    """The first words that have a byte above ASCII."""
    # In Shift JIS and Big5, the second byte of a character may be an ASCII sign.
    words = re.findall(rb"(?:[A-Za-z]|[\x80-\xff][\x40-\x7e]?)+", content[:1_000_000])
    return [word for word in words if not word.isascii()][:MOST_WORDS]


def guess_encoding(words: list[bytes], code_pages: CodePages = OF_TEXT, known_words: Collection[str] = ()) -> str:
    """Detectors go wrong on a few accents in ASCII, so they are asked only about whole words in another script.

    `known_words` were found in UTF-8 nearby. An encoding that gives one of them is right.
    """
    if known_words:
        for encoding in (*code_pages.western, *code_pages.non_latin, *_OTHER_LATIN):
            if any(len(word) > 1 and word.decode(encoding, "replace") in known_words for word in words):
                return encoding

    sample = b" ".join(words)
    if _TWO_KANA.search(sample) and re.fullmatch(_COMMON_CHARACTERS["cp932"], sample):
        return "cp932"  # half of its bytes may be ASCII letters, as if it were Western

    letters = b"".join(words)
    non_ascii = bytes(byte for byte in letters if byte > 127)
    mostly_non_ascii = len(non_ascii) > 0.6 * len(letters)
    if mostly_non_ascii and any(len(word) > 1 for word in words):
        detected = _detect_non_latin_encoding(words, code_pages)
        if detected:
            return detected

    def latin_letter_count(encoding: str) -> int:
        return sum(character.lower() in _LATIN_LETTERS for character in non_ascii.decode(encoding, "replace"))

    return max(code_pages.western, key=latin_letter_count)


def _detect_non_latin_encoding(words: list[bytes], code_pages: CodePages) -> str:
    """Empty if none fits."""
    from charset_normalizer import from_bytes

    sample = b" ".join(words)
    repeats = 1 + 200 // len(sample)  # to give the detector some 200 bytes at least
    match = from_bytes(b" ".join([sample] * repeats), cp_isolation=list(code_pages.non_latin)).best()
    if match and match.encoding != "cp949" and not _is_jumble(sample.decode(match.encoding, "replace")):
        return match.encoding
    # Nearly any few Chinese or Japanese characters are also valid Korean, which is rarer in label files.
    is_short = sum(map(len, set(words))) < _FEWEST_KOREAN_BYTES
    is_all_hangul = re.fullmatch(rb"(?:[\x00-\x7f]|[\xb0-\xc8][\xa1-\xfe])+", sample)
    if not match or match.encoding != "cp949" or is_short or not is_all_hangul:
        for encoding, pattern in _COMMON_CHARACTERS.items():
            if re.fullmatch(pattern, sample):
                return encoding
    return match.encoding if match else ""


def _is_jumble(text: str) -> bool:
    """Whether words have symbols, half-width kana or capitals inside, as Chinese has when read byte by byte."""
    for word in text.split():
        has_symbols = any(unicodedata.category(character)[0] not in "LM" for character in word)
        has_half_width = any("\uff61" <= character <= "\uff9f" for character in word)
        has_mixed_case = word[1:] not in (word[1:].lower(), word[1:].upper())
        if has_symbols or has_half_width or has_mixed_case:
            return True
    return False


def could_be_accidental(words: list[bytes]) -> bool:
    """Whether these words of valid UTF-8 may be in an Asian encoding: the GBK bytes of 猫 are also those of è."""
    return bool(words) and not any(_is_plausible(word.decode(errors="replace")) for word in words)


def _is_plausible(word: str) -> bool:
    if max(word) >= _FIRST_OF_THREE_BYTES or sum(map(str.isascii, word)) >= 2:
        return True
    scripts = _scripts(word)
    is_only_accents = scripts == {"LATIN"} and not any(map(str.isascii, word))
    return len(word) >= 3 and len(scripts) == 1 and not is_only_accents


def is_garbled_chinese(words: list[bytes]) -> bool:
    """Whether as UTF-8 one of these words mixes alphabets, while as GBK all of them are everyday Chinese."""
    mixes_alphabets = any(len(_scripts(word.decode(errors="replace"))) > 1 for word in words)
    return mixes_alphabets and bool(re.fullmatch(_COMMON_CHARACTERS["gb18030"], b" ".join(words)))


def _scripts(word: str) -> set[str]:
    """Such as LATIN and CYRILLIC, for the letters above ASCII."""
    letters = [character for character in word if character.isalpha() and not character.isascii()]
    return {unicodedata.name(letter, "").partition(" ")[0] for letter in letters}
