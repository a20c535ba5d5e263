"""The commands that look after a root."""

from typing import Annotated

import typer

import shardline
from shardline.arguments import DEFAULT_ROOT, KEPT_BY_DEFAULT
from shardline.cli.common import Json, Root, finish

OneName = Annotated[str | None, typer.Option(help="Only this model name.")]


def runs(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN RUN]", help="Two runs to compare, by id or by version number.")
    ] = None,
    root: Root = DEFAULT_ROOT,
    name: OneName = None,
    as_json: Json = False,
) -> None:
    """List the runs with their data, settings, scores and version, or compare two on the same images."""
    finish(shardline.runs(*(ids or []), root=root, name=name), as_json)


def rollback(
    root: Root = DEFAULT_ROOT,
    name: Annotated[str | None, typer.Option(help="The model's name, if the root serves several.")] = None,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="By default the one served before.")] = None,
    as_json: Json = False,
) -> None:
    """Serve the previous model again, as a new version."""
    finish(shardline.rollback(root=root, name=name, to=to), as_json)


def clean(
    root: Root = DEFAULT_ROOT,
    name: OneName = None,
    keep_runs: Annotated[int, typer.Option(min=0, help="The newest runs to keep of each name.")] = KEPT_BY_DEFAULT,
    keep_versions: Annotated[
        int, typer.Option(min=1, help="The newest versions to keep of each name.")
    ] = KEPT_BY_DEFAULT,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Free space, keeping all that a kept version or an unfinished run needs."""
    result = shardline.clean(root=root, name=name, keep_runs=keep_runs, keep_versions=keep_versions, dry_run=dry_run)
    finish(result, as_json)


def verify(
    root: Root = DEFAULT_ROOT,
    repair: Annotated[
        bool, typer.Option("--repair", help="Restore damaged versions, and drop damaged cached files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check every stored file against its checksum. The exit status is 2 if one is damaged."""
    result = shardline.verify(root=root, repair=repair)
    finish(result, as_json, 0 if result.intact else shardline.InputError.exit_status)


COMMANDS = (runs, rollback, clean, verify)
