"""A name's schedule: its cron expression in KFP's dialect, and the one recurring run that carries it out."""

import calendar
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from shardline.core.errors import InputError, ShardlineError, bad_input
from shardline.core.text import quoted
from shardline.pipelines.kfp_server import KfpServer, Launch, RecurringRun

# KFP makes a Kubernetes name of the title, and a model's name alone may not give a valid one.
TITLE_PREFIX = "shardline-"
SECONDS = "0 "  # KFP's first field. Given five fields, it would take "0 3 * * *" for three past every hour.

Change = Literal["created", "updated", "unchanged", "paused", "resumed", "removed"]


class Schedule(NamedTuple):
    name: str
    cron: str
    paused: bool
    data: str
    root: str
    link: str


def list_schedules(server: KfpServer) -> list[Schedule]:
    ours = [run for run in server.recurring_runs() if run.title.startswith(TITLE_PREFIX)]
    return sorted(_as_schedule(server, run) for run in ours)


def set_schedule(server: KfpServer, name: str, cron: str, launch: Launch) -> tuple[Change, Schedule]:
    """`cron` comes from `checked_cron`. A paused schedule stays paused."""
    title, description = TITLE_PREFIX + name, _description(cron, launch)
    old = _recurring_runs_of(server, name)
    if old and old[0].description == description:
        _remove(server, old[1:])
        return "unchanged", _as_schedule(server, old[0])
    if old:
        _require_idle(server, name, old)
    # KFP cannot edit a recurring run. The old one goes only once the server has taken its successor.
    new_id = server.add_recurring_run(launch, title, description, SECONDS + cron, enabled=not old)
    if old:
        _hand_over(server, old, new_id)
    # KFP lets titles repeat, so commands that ran at the same time all give way to the same one.
    rivals = sorted(_recurring_runs_of(server, name), key=lambda run: (run.created, run.id), reverse=True)
    _remove(server, rivals[1:])
    if not rivals or rivals[0].description != description:
        raise ShardlineError(f"{name}: another command changed this schedule at the same time. See --list.")
    return "updated" if old else "created", _as_schedule(server, rivals[0])


def pause_schedule(server: KfpServer, name: str, paused: bool) -> Schedule:
    current = _only_recurring_run(server, name)
    server.switch(current.id, enabled=not paused)
    return _as_schedule(server, current._replace(enabled=not paused))


def remove_schedule(server: KfpServer, name: str) -> Schedule:
    server.remove((current := _only_recurring_run(server, name)).id)
    return _as_schedule(server, current)


def _as_schedule(server: KfpServer, run: RecurringRun) -> Schedule:
    name, cron = run.title.removeprefix(TITLE_PREFIX), run.cron.removeprefix(SECONDS)
    data, root = (str(run.parameters.get(key, "")) for key in ("data", "root"))
    return Schedule(name, cron, not run.enabled, data, root, server.recurring_link(run.id))


def _description(cron: str, launch: Launch) -> str:
    """The server rewrites the pipeline that it stores, so a digest has to tell whether anything changed."""
    content = launch.pipeline + json.dumps([cron, launch.parameters, launch.service_account]).encode()
    return f"Made by `shardline schedule` ({hashlib.sha256(content).hexdigest()[:16]})"


def _recurring_runs_of(server: KfpServer, name: str) -> list[RecurringRun]:
    """The one in force comes first. Any others are copies, or were left by an update that was cut off."""
    runs = [run for run in server.recurring_runs() if run.title == TITLE_PREFIX + name]
    return sorted(runs, key=lambda run: (not run.enabled, run.created))


def _only_recurring_run(server: KfpServer, name: str) -> RecurringRun:
    if not (runs := _recurring_runs_of(server, name)):
        raise bad_input(f"--name {name}", "there is no schedule of this name", "See --list, and check --namespace.")
    _remove(server, runs[1:])
    return runs[0]


def _remove(server: KfpServer, runs: Sequence[RecurringRun]) -> None:
    for run in runs:
        server.remove(run.id)


def _require_idle(server: KfpServer, name: str, old: Sequence[RecurringRun]) -> None:
    """KFP counts runs for each recurring run, so a successor would start one beside the old one's."""
    if unfinished := server.unfinished_runs([run.id for run in old]):
        raise ShardlineError(
            f"{name}: the schedule cannot change while its run is in progress. Try again once that has ended "
            f"(--pause keeps the next from starting), or terminate it: {server.link(unfinished[0])}"
        )


def _hand_over(server: KfpServer, old: Sequence[RecurringRun], new_id: str) -> None:
    """At no moment are both enabled."""
    try:
        if enabled := [run for run in old if run.enabled]:
            for run in enabled:
                server.switch(run.id, enabled=False)
            server.switch(new_id, enabled=True)
    except BaseException as error:  # Ctrl-C too
        outcome = "The schedule may now be paused: see --list."
        with suppress(ShardlineError):
            server.remove(new_id)
            server.switch(old[0].id, enabled=True)
            outcome = "The schedule is as it was."
        if isinstance(error, ShardlineError):
            raise type(error)(f"{error} {outcome}") from error
        raise
    try:
        _remove(server, old)
    except ShardlineError as error:
        raise type(error)(f"{error} The old schedule is paused, and the same command will remove it.") from error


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
