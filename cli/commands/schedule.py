"""The command that retrains on a schedule, on a Kubeflow Pipelines cluster."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shardline.cli.commands.cluster import ClusterRoot, Host, Namespace, cluster_settings
from shardline.cli.commands.run import Name, Preset
from shardline.cli.common import Assignments, Config, Json, out, print_json, print_table
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.settings.loading import parse_assignments
from shardline.core.settings.schema import Settings
from shardline.core.text.strings import decode, printable
from shardline.core.text.yaml_text import parse_yaml
from shardline.store.root import DEFAULT_ROOT, default_name, require_plain_name

if TYPE_CHECKING:
    from shardline.pipelines.cluster.scheduling import Change, Schedule

RUNS_KEPT = 10

ScheduledData = Annotated[
    str | None, typer.Argument(metavar="[DATA]", help="The labelled images, at gs:// or on the shared volume.")
]
Cron = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Create or update the schedule. '0 3 * * *' is 03:00 every day.")
]


def schedule(
    host: Host,
    data: ScheduledData = None,
    cron: Cron = None,
    show: Annotated[bool, typer.Option("--list", help="List the schedules.")] = False,
    pause: Annotated[bool, typer.Option("--pause", help="Start no more runs for the name.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Start runs for the name again.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Delete the name's schedule.")] = False,
    root: ClusterRoot = DEFAULT_ROOT,
    name: Name = None,
    namespace: Namespace = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Retrain regularly on a Kubeflow Pipelines cluster."""
    action = _one_action(cron=cron is not None, list=show, pause=pause, resume=resume, remove=remove)
    if cron is None and (root != DEFAULT_ROOT or preset or config or assignments):
        raise bad_input(action, "it takes no --root, --preset, --config or --set", "Change those with --cron.")
    if name is None and data is not None:
        name = default_name(storage.absolute(data))
    name = None if name is None else require_plain_name(name, "--name")
    from shardline.pipelines.cluster import scheduling, submitting
    from shardline.pipelines.cluster.cron import checked_cron
    from shardline.pipelines.cluster.kfp_server import KfpServer

    if show:
        schedules = scheduling.list_schedules(KfpServer(host, namespace))
        _show_all([entry for entry in schedules if name in (None, entry.name)], as_json)
    elif cron is not None:
        if data is None:
            raise bad_input(action, "DATA is missing", "Give DATA, --root and the settings, also for an update.")
        cron = checked_cron(cron)
        request = submitting.plan_run(data, root, name, _scheduled_settings(config, preset, assignments or []))
        launch = submitting.launch_of(request)
        _show_change(*scheduling.set_schedule(KfpServer(host, namespace), request.name, cron, launch), as_json)
    elif name is None:
        raise bad_input(action, "no schedule is named", "Add --name; --list shows the names.")
    elif remove:
        _show_change("removed", scheduling.remove_schedule(KfpServer(host, namespace), name), as_json)
    else:
        entry = scheduling.pause_schedule(KfpServer(host, namespace), name, paused=pause)
        _show_change("paused" if pause else "resumed", entry, as_json)


def _one_action(**given: bool) -> str:
    chosen = [f"--{flag}" for flag, is_given in given.items() if is_given]
    if len(chosen) != 1:
        cause = f"{' and '.join(chosen)} do not go together" if chosen else "there is nothing to do"
        raise bad_input("schedule", cause, f"Give one of {', '.join(f'--{flag}' for flag in given)}.")
    return chosen[0]


def _scheduled_settings(config: str | None, preset: str | None, assignments: list[str]) -> Settings:
    """Nobody watches the root of a schedule fill up, so its runs clean it unless told otherwise."""
    settings = cluster_settings(config, preset, assignments)
    # Loaded settings no longer tell a null from a key that was left out.
    in_file = parse_yaml(decode(storage.read_bytes(storage.absolute(config))).text) if config else None
    if {"retention", "retention.runs"} & {*_keys(in_file or {}), *_keys(parse_assignments(assignments))}:
        return settings
    return cluster_settings(config, preset, [*assignments, f"retention.runs={RUNS_KEPT}"])


def _keys(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in values.items():
        key = prefix + name.strip().lower()
        yield from _keys(value, f"{key}.") if isinstance(value, Mapping) else [key]


def _show_change(change: "Change", entry: "Schedule", as_json: bool) -> None:
    if as_json:
        print_json({"change": change} | entry._asdict())
        return
    out.print(printable(f"Schedule {entry.name} ({entry.cron}): {change}"))
    if change != "removed":
        out.print(printable(entry.link))
        if entry.paused:
            out.print("It starts no runs until --resume.")


def _show_all(schedules: "list[Schedule]", as_json: bool) -> None:
    if as_json:
        print_json({"schedules": [entry._asdict() for entry in schedules]})
        return
    if not schedules:
        out.print("There are no schedules.")
        return
    rows = [[e.name, e.cron, "paused" if e.paused else "active", e.data, e.root] for e in schedules]
    print_table([["name", "cron", "state", "data", "root"], *rows])
