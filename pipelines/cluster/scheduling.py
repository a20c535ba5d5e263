"""Create, update, pause and remove schedules. Each model name has at most one, as a recurring run on the server."""

import hashlib
import json
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel
from rich.console import Console

from shardline.core.console import Shown, print_table
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.text.display import printable
from shardline.pipelines.cluster.server import Launch, RecurringRun, Server

# KFP makes a Kubernetes name of the title, and a model's name alone may not give a valid one.
TITLE_PREFIX = "shardline-"

Change = Literal["created", "updated", "unchanged", "paused", "resumed", "removed"]


class Schedule(BaseModel):
    name: str
    cron: str
    paused: bool
    data: str
    root: str
    link: str


class ScheduleResult(Schedule, Shown):
    """A schedule, and the `change` that was made to it."""

    change: Change

    def show(self, out: Console) -> None:
        out.print(printable(f"Schedule {self.name} ({self.cron}): {self.change}"))
        if self.change != "removed":
            out.print(printable(self.link))
            if self.paused:
                out.print("It starts no runs until --resume.")


class ScheduleList(Shown):
    """The `schedules`, by name."""

    schedules: list[Schedule]

    def show(self, out: Console) -> None:
        if not self.schedules:
            out.print("There are no schedules.")
            return
        rows = [["name", "cron", "state", "data", "root"]]
        for entry in self.schedules:
            rows.append([entry.name, entry.cron, "paused" if entry.paused else "active", entry.data, entry.root])
        print_table(out, rows)


def list_schedules(server: Server, name: str | None) -> ScheduleList:
    ours = [_as_schedule(server, run) for run in server.recurring_runs() if run.title.startswith(TITLE_PREFIX)]
    ours.sort(key=lambda entry: (entry.name, entry.cron, entry.paused))
    return ScheduleList(schedules=[entry for entry in ours if name in (None, entry.name)])


def set_schedule(server: Server, name: str, cron: str, launch: Launch) -> ScheduleResult:
    """Create or update the name's schedule. `cron` comes from `checked_cron`. A paused schedule stays paused."""
    digest = _digest(cron, launch)
    existing = _recurring_runs_of(server, name)
    if existing and existing[0].digest == digest:
        _remove(server, existing[1:])
        return _changed("unchanged", server, existing[0])

    title = TITLE_PREFIX + name
    change: Change
    if existing:
        # KFP cannot edit a recurring run. The old one is removed only once the server has accepted the new one.
        _require_idle(server, name, existing)
        new_id = server.add_recurring_run(launch, title, digest, cron, enabled=False)
        _replace(server, existing, new_id)
        change = "updated"
    else:
        server.add_recurring_run(launch, title, digest, cron, enabled=True)
        change = "created"

    newest = _keep_only_newest(server, name)
    if newest is None or newest.digest != digest:
        raise ShardlineError(f"{name}: another command changed this schedule at the same time. See --list.")
    return _changed(change, server, newest)


def pause_schedule(server: Server, name: str, paused: bool) -> ScheduleResult:
    current = _only_recurring_run(server, name)
    server.set_enabled(current.id, enabled=not paused)
    return _changed("paused" if paused else "resumed", server, current._replace(enabled=not paused))


def remove_schedule(server: Server, name: str) -> ScheduleResult:
    current = _only_recurring_run(server, name)
    server.remove(current.id)
    return _changed("removed", server, current)


def _changed(change: Change, server: Server, run: RecurringRun) -> ScheduleResult:
    return ScheduleResult(**dict(_as_schedule(server, run)), change=change)


def _as_schedule(server: Server, run: RecurringRun) -> Schedule:
    return Schedule(
        name=run.title.removeprefix(TITLE_PREFIX),
        cron=run.cron,
        paused=not run.enabled,
        data=str(run.parameters.get("data", "")),
        root=str(run.parameters.get("root", "")),
        link=server.recurring_link(run.id),
    )


def _digest(cron: str, launch: Launch) -> str:
    """The server rewrites the pipeline that it stores, so a digest has to tell whether anything changed."""
    content = launch.pipeline + json.dumps([cron, launch.parameters, launch.service_account]).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def _recurring_runs_of(server: Server, name: str) -> list[RecurringRun]:
    """The one in force comes first. Any others are copies, or were left by an update that was cut off."""
    runs = [run for run in server.recurring_runs() if run.title == TITLE_PREFIX + name]
    return sorted(runs, key=lambda run: (not run.enabled, run.created))


def _only_recurring_run(server: Server, name: str) -> RecurringRun:
    """The name's recurring run, after removing any copies."""
    runs = _recurring_runs_of(server, name)
    if not runs:
        fix = "See --list, and check --namespace, or on Vertex --project and --region."
        raise bad_input(f"--name {name}", "there is no schedule of this name", fix)
    _remove(server, runs[1:])
    return runs[0]


def _keep_only_newest(server: Server, name: str) -> RecurringRun | None:
    """Titles may repeat, so concurrent commands may each add a recurring run. All of them keep the same one."""
    newest_first = sorted(_recurring_runs_of(server, name), key=lambda run: (run.created, run.id), reverse=True)
    _remove(server, newest_first[1:])
    return newest_first[0] if newest_first else None


def _remove(server: Server, runs: Sequence[RecurringRun]) -> None:
    for run in runs:
        server.remove(run.id)


def _require_idle(server: Server, name: str, old: Sequence[RecurringRun]) -> None:
    """Concurrency is limited for each recurring run, so a new one could start a run while the old one's goes on."""
    unfinished = server.unfinished_runs([run.id for run in old])
    if unfinished:
        raise ShardlineError(
            f"{name}: the schedule cannot change while its run is in progress. Try again once that has ended "
            f"(--pause keeps the next from starting), or terminate it: {server.link(unfinished[0])}"
        )


def _replace(server: Server, old: Sequence[RecurringRun], new_id: str) -> None:
    """Put the new, disabled recurring run in place of the old ones. At no moment are both enabled."""
    enabled = [run for run in old if run.enabled]
    try:
        for run in enabled:
            server.set_enabled(run.id, enabled=False)
        if enabled:
            server.set_enabled(new_id, enabled=True)
    except BaseException as error:  # Ctrl-C too
        outcome = _roll_back(server, old[0].id, new_id)
        if isinstance(error, ShardlineError):
            raise type(error)(f"{error} {outcome}") from error
        raise
    try:
        _remove(server, old)
    except ShardlineError as error:
        raise type(error)(f"{error} The old schedule is paused, and the same command will remove it.") from error


def _roll_back(server: Server, old_id: str, new_id: str) -> str:
    """Try to undo a replacement that failed midway. Returns a sentence that tells the user the outcome."""
    try:
        server.remove(new_id)
        server.set_enabled(old_id, enabled=True)
    except ShardlineError:
        return "The schedule may now be paused: see --list."
    return "The schedule is as it was."
