"""Find the fonts in which a class's name can be drawn. Pillow's own has only ASCII."""

import logging
import os
import re
import unicodedata
from functools import cache, lru_cache

from PIL import ImageFont, features

from shardline.core.text.display import printable, quoted

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Run = tuple[str, str | None]  # a piece of text, and the file of its font: None for Pillow's


@cache
def runs_of(label: str, class_id: int) -> tuple[Run, ...]:
    """The name in pieces that each have one font. If no font has its letters, the class's id stands in for it."""
    name = unicodedata.normalize("NFC", printable(label))
    if name.isascii():
        return ((name, None),)
    if _can_lay_out(name):
        if file := _font_with(name):
            return ((name, file),)
        # The fonts of many scripts have no Latin letters and no digits.
        pieces = filter(None, re.split(r"([ -~]+)", name))
        runs = tuple((piece, None if piece.isascii() else _font_with(piece)) for piece in pieces)
        if all(file or piece.isascii() for piece, file in runs):
            return runs
        fix = "Install a font that has its letters, such as Noto Sans"
    else:
        fix = "Install the FriBiDi library, which Pillow needs for this script"
    warning = "Warning: no font here can draw the class %s, so drawings show its id, #%d. %s."
    logging.getLogger(__name__).warning(warning, quoted(label), class_id, fix)
    return ((f"#{class_id}", None),)


@lru_cache(maxsize=64)
def load_font(file: str | None, size: int) -> Font:
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)


def _can_lay_out(name: str) -> bool:
    """Without Raqm, Pillow would draw Arabic and Hebrew backwards, and misplace the vowels of India's scripts."""
    right_to_left = any(unicodedata.bidirectional(character) in ("R", "AL") for character in name)
    has_vowel_signs = any(unicodedata.category(character) == "Mc" for character in name)
    return bool(features.check("raqm")) or not (right_to_left or has_vowel_signs)


def _font_with(text: str) -> str | None:
    wanted = {ord(character) for character in text if unicodedata.category(character) != "Cf"}  # those are invisible
    return next((file for file in _font_files() if wanted <= _characters_in(file)), None)


@cache
def _font_files() -> list[str]:
    """Matplotlib's DejaVu Sans, which has Latin, Greek, Cyrillic and more, and then the system's, plain ones first."""
    import matplotlib
    from matplotlib.font_manager import findSystemFonts

    system = [file for file in findSystemFonts() if "LastResort" not in file]  # that has a box for every character
    system.sort(key=lambda file: ("Regular" not in file, "Sans" not in file, len(file), file))
    return [os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), *system]


@cache
def _characters_in(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):  # a damaged font
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())  # emoji fonts have one size
