"""A crontab's schedule, checked and put into KFP's dialect."""

import re
from datetime import datetime

from cronsim import CronSim, CronSimError

from shardline.core.errors import InputError, bad_input
from shardline.core.text.display import quoted

# KFP's first field is the second. Without this prefix it would read "0 3 * * *" as three past every hour.
SECONDS = "0 "

_LONGEST_STEPS = (60, 24, 31, 12, 8)  # for each field; cron would take */90 minutes for every hour
_DESCRIPTORS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_SYNTAX = (
    "Write *, a number, a rising range such as 1-5, a step such as */2, or a list of them with commas. "
    "Minutes are 0-59, hours 0-23, days 1-31 as the month has them, months 1-12 or jan-dec, weekdays 0-7 or sun-sat."
)


def checked_cron(typed: str) -> str:
    """A crontab's five fields, spelled so that KFP reads them as cron does."""
    words = _five_fields(typed)
    words[-1] = re.sub(r"(?<!sun)(?<!0)-(sun|0)\b", "-7", words[-1])  # as in sat-sun
    try:
        # This also refuses 30 February, which the server accepts, and which its scheduler then seeks without end.
        CronSim(" ".join(words), datetime.now())
    except CronSimError as error:
        raise _refusal(typed, f"there is no such {str(error).removeprefix('Bad ')}", _SYNTAX) from None
    for word, longest in zip(words, _LONGEST_STEPS, strict=True):
        if re.search(r"#|(?<!ju)l", word):
            raise _refusal(word, "the server knows neither L nor #", _SYNTAX)
        if any(int(step) > longest for step in re.findall(r"/(\d+)", word)):
            raise _refusal(word, "the step is longer than its field", f"Use a step from 1 to {longest}.")
    words[-1] = ",".join(map(_with_sunday_as_zero, words[-1].split(",")))
    return " ".join(words)


def _five_fields(typed: str) -> list[str]:
    text = typed.strip().lower()
    words = _DESCRIPTORS.get(text, text).replace("?", "*").split()
    if text.startswith(("tz=", "cron_tz=")):
        raise _refusal(typed, "all schedules share one time zone", "Give the time in that zone, by default UTC.")
    if text.startswith("@") and text not in _DESCRIPTORS:
        raise _refusal(typed, "there is no such shorthand", f"Use five fields or one of {', '.join(_DESCRIPTORS)}.")
    if len(words) != len(_LONGEST_STEPS):
        fields = "minute, hour, day of the month, month and day of the week"
        fix = f"Give {fields}, with no seconds or year, in quotes: '0 3 * * *' is 03:00 every day."
        raise _refusal(typed, f"it needs five fields, not {len(words)}", fix)
    return words


def _with_sunday_as_zero(term: str) -> str:
    """KFP refuses 7 for Sunday, so a term that names it is spelled out as a list."""
    if "7" not in term.partition("/")[0]:
        return term
    days = CronSim(f"* * * * {term}", datetime.now()).weekdays
    return ",".join(sorted(map(str, days))).replace("7", "0")


def _refusal(text: str, cause: str, fix: str) -> InputError:
    return bad_input(f"--cron {quoted(text)}", cause, fix)
