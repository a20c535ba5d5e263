"""The commands that look after a root: its runs, its versions and its size."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shardline.cli.commands.run import RootOption
from shardline.cli.common import Json, out, print_json, print_table
from shardline.core.errors import bad_input
from shardline.core.settings.schema import RetentionSettings
from shardline.core.text.strings import counted, printable
from shardline.core.text.wording import figure
from shardline.store.root import DEFAULT_ROOT

if TYPE_CHECKING:
    from shardline.tools.root.history import RunSummary

KEPT = RetentionSettings().versions

OneName = Annotated[str | None, typer.Option(help="Only this model name.")]


def runs(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[RUN RUN]", help="Two runs to compare.")] = None,
    root: RootOption = DEFAULT_ROOT,
    name: OneName = None,
    as_json: Json = False,
) -> None:
    """List the runs with their data, settings, scores and version, or compare two."""
    from shardline.tools.root import history

    if ids and len(ids) != 2:
        raise bad_input(" ".join(ids), "a comparison takes two runs", "Give two ids, or none to list them all.")
    found = history.list_runs(history.open_root(root, name), name)
    found = [history.find_run(found, typed) for typed in ids] if ids else found
    settings = history.differing_settings(*found) if ids else {}
    if as_json:
        print_json({"runs": [run.model_dump() for run in found]} | ({"differing_settings": settings} if ids else {}))
    elif ids:
        _print_comparison(found[0], found[1], settings)
    else:
        rows = [[r.run_id, *_facts(r).values(), _score(r), _assignments(r.settings)] for r in found]
        print_table([["run", "name", "started", "data", "images", "outcome", "eval score", "settings"], *rows])


def _facts(run: "RunSummary") -> dict[str, str]:
    if run.state != "done":
        outcome = f"{run.state} in {run.stage}"
    else:
        outcome = f"version {run.version}" + ", serving" * run.serving if run.blessed else "not blessed"
    return {
        "name": run.name,
        "started": f"{datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}",
        "data": run.fingerprint or "",
        "images": str(run.images or ""),
        "outcome": outcome,
    }


def _score(run: "RunSummary") -> str:
    return f"{run.metric} {figure(run.metrics['eval'][run.metric])}" if run.metric else ""


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _assignments(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={_typed(value)}" for key, value in settings.items())


def _figures(run: "RunSummary") -> dict[str, float | None]:
    overall = {f"{split} {key}": value for split, figures in run.metrics.items() for key, value in figures.items()}
    classes = run.per_class.get("eval", {}).items()
    shown = (run.metric, "precision", "recall")
    return overall | {f"{label} {key}": figures[key] for label, figures in classes for key in figures if key in shown}


def _print_comparison(first: "RunSummary", second: "RunSummary", settings: dict[str, tuple[Any, Any]]) -> None:
    rows = [["run", first.run_id, second.run_id, "change"]]
    rows += [[key, value, _facts(second)[key], ""] for key, value in _facts(first).items()]
    rows += [[key, *map(_typed, values), ""] for key, values in settings.items()]
    ours, theirs = _figures(first), _figures(second)
    for key in ours | theirs:
        before, after = ours.get(key), theirs.get(key)
        rows.append(
            [key, figure(before), figure(after), "" if before is None or after is None else f"{after - before:+.3f}"]
        )
    print_table(rows)
    if first.fingerprint != second.fingerprint:
        out.print("The data differs, so the scores may come from different images.")


def rollback(
    root: RootOption = DEFAULT_ROOT,
    name: Annotated[str | None, typer.Option(help="The model's name, if the root serves several.")] = None,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="By default the one served before.")] = None,
    as_json: Json = False,
) -> None:
    """Serve the previous model again, as a new version."""
    from shardline.tools.root.history import open_root
    from shardline.tools.root.rollback import roll_back

    result = roll_back(open_root(root, name), name, to)
    if as_json:
        print_json(result.model_dump())
    else:
        models = f"the model of version {result.restored}, in place of version {result.withdrawn}"
        out.print(printable(f"Published version {result.version} of {result.name}: {models}"))


def clean(
    root: RootOption = DEFAULT_ROOT,
    name: OneName = None,
    keep_runs: Annotated[int, typer.Option(min=0, help="The newest runs to keep of each name.")] = KEPT,
    keep_versions: Annotated[int, typer.Option(min=1, help="The newest versions to keep of each name.")] = KEPT,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Free space, keeping all that a kept version or an unfinished run needs."""
    from shardline.store import cleaning
    from shardline.tools.root.history import open_root

    result = cleaning.clean(open_root(root, name), name, keep_runs, keep_versions, features=True, dry_run=dry_run)
    if as_json:
        print_json(result.model_dump())
        return
    counts = {
        "run": len(result.runs),
        "version": sum(map(len, result.versions.values())),
        "artifact": len(result.artifacts),
        "cached file": result.cached_files,
    }
    listed = ", ".join(counted(count, noun) for noun, count in counts.items())
    out.print(f"{'Would free' if dry_run else 'Freed'} {result.bytes / 1e6:.1f} MB: {listed}")


def register(app: typer.Typer) -> None:
    for command in (runs, rollback, clean):
        app.command()(command)
