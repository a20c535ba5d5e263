"""A crontab's schedule, checked and put into KFP's dialect."""

import calendar
import re
from collections.abc import Sequence
from typing import NamedTuple

from shardline.core.errors import InputError, bad_input
from shardline.core.text.strings import quoted

SECONDS = "0 "  # KFP's first field. Given five fields, it would take "0 3 * * *" for three past every hour.


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: Sequence[str] = ()


_WEEKDAY = _Field("day of the week", 0, 7, ("sun", "mon", "tue", "wed", "thu", "fri", "sat"))
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    _WEEKDAY,
)
_DESCRIPTORS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_TERM = re.compile(r"(?:\*|(?P<first>\w{1,9})(?:-(?P<last>\w{1,9}))?)(?:/(?P<step>\d{1,9}))?", re.ASCII)


def checked_cron(typed: str) -> str:
    """A crontab's five fields, spelled so that KFP reads them as cron does."""
    words = _five_fields(typed)
    _, _, days, months, _ = (
        {value for term in word.split(",") for value in _values(term, field)}
        for word, field in zip(words, _FIELDS, strict=True)
    )
    # The server takes such a date, and its scheduler then searches for it without end.
    if "*" in words[-1] and all(min(days) > calendar.monthrange(2000, month)[1] for month in months):
        raise _refusal(typed, "no year has such a date", "Choose a day that the month has.")
    return " ".join([*words[:-1], ",".join(map(_with_sunday_as_zero, words[-1].split(",")))])


def _five_fields(typed: str) -> list[str]:
    text = typed.strip().lower()
    words = _DESCRIPTORS.get(text, text).replace("?", "*").split()
    if text.startswith(("tz=", "cron_tz=")):
        raise _refusal(typed, "KFP has one time zone for all schedules", "Give the time in that zone, by default UTC.")
    if text.startswith("@") and text not in _DESCRIPTORS:
        raise _refusal(typed, "there is no such shorthand", f"Use five fields or one of {', '.join(_DESCRIPTORS)}.")
    if len(words) != len(_FIELDS):
        fields = "minute, hour, day of the month, month and day of the week"
        fix = f"Give {fields}, with no seconds or year, in quotes: '0 3 * * *' is 03:00 every day."
        raise _refusal(typed, f"it needs five fields, not {len(words)}", fix)
    return words


def _values(term: str, field: _Field) -> range:
    if not (match := _TERM.fullmatch(term)):
        fix = "Write *, a number, a range such as 1-5, a step such as */2, or a list of them with commas."
        raise _refusal(term, f"this cannot be read as the {field.title}", fix)
    first, step = _number(match["first"], field) if match["first"] else field.low, int(match["step"] or 1)
    if match["last"]:
        last = _number(match["last"], field)
        last = 7 if field is _WEEKDAY and last == 0 < first else last  # as in sat-sun
    elif match["first"] and not match["step"]:
        last = first
    else:
        last = max(first, 6) if field is _WEEKDAY else field.high
    if first > last:
        raise _refusal(term, f"the range of the {field.title} runs backwards", "Split it in two, as in 22-23,0-2.")
    count = field.high - field.low + 1
    if not 1 <= step <= count:
        raise _refusal(term, f"the {field.title} cannot go in steps of {step}", f"Use a step from 1 to {count}.")
    return range(first, last + 1, step)


def _number(word: str, field: _Field) -> int:
    if word in field.names:
        return field.low + field.names.index(word)
    if word.isdigit() and field.low <= int(word) <= field.high:
        return int(word)
    names = f" or {field.names[0]} to {field.names[-1]}" if field.names else ""
    raise _refusal(word, f"there is no such {field.title}", f"Use {field.low} to {field.high}{names}.")


def _with_sunday_as_zero(term: str) -> str:
    """KFP's week ends at 6."""
    days = _values(term, _WEEKDAY)
    return ",".join(str(day % 7) for day in days) if days.stop > 7 else term


def _refusal(text: str, cause: str, fix: str) -> InputError:
    return bad_input(f"--cron {quoted(text)}", cause, fix)
