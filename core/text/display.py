"""Text and numbers as they are shown to people."""

import json
import unicodedata

_MAX_QUOTED_LENGTH = 80


def printable(text: str) -> str:
    """`text` with escapes in place of whatever a terminal would obey or could not print."""
    if text.isprintable():
        return text
    return "".join(_escaped(character) if _is_control(character) else character for character in text)


def _escaped(character: str) -> str:
    return ascii(character)[1:-1]  # without the quotes


def _is_control(character: str) -> bool:
    changes_direction = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    # The categories are controls, surrogates, and line and paragraph separators.
    return changes_direction or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")


def quoted(value: object) -> str:
    """A user's value in quotes, printable and short enough for a message."""
    text = printable(str(value)[:200])
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - 3] + "…"
    return f"'{text}'"


def as_typed(value: object) -> str:
    """A setting's value as one would give it to --set."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def counted(number: int, noun: str) -> str:
    """Such as "1 box" or "1,200 boxes"."""
    if number == 1:
        return f"{number:,} {noun}"
    ending = "es" if noun.endswith(("x", "s")) else "s"
    return f"{number:,} {noun}{ending}"


def figure(value: float | None) -> str:
    """A score, to three decimals."""
    return "n/a" if value is None else f"{value:.3f}"


def rate(per_second: float) -> str:
    """With decimals only for a slow rate, and enough of them that it never reads as zero."""
    if per_second >= 10:
        return f"{per_second:,.0f}"
    return f"{per_second:.1f}" if per_second >= 0.5 else f"{per_second:.2g}"


def rough_duration(seconds: float) -> str:
    """For an estimate: in one unit, and with no more digits than it deserves."""
    if seconds < 90:
        return f"{max(round(seconds / 5), 1) * 5} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    hours = seconds / 3600
    return f"{hours:.2g} h" if hours < 48 else f"{hours / 24:,.0f} days"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"
