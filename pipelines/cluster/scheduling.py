"""A name's schedule: the one recurring run that carries it out."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from shardline.core.errors import ShardlineError, bad_input
from shardline.pipelines.cluster.cron import SECONDS
from shardline.pipelines.cluster.kfp_server import KfpServer, Launch, RecurringRun

# KFP makes a Kubernetes name of the title, and a model's name alone may not give a valid one.
TITLE_PREFIX = "shardline-"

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
