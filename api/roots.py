"""Looking after a root: its runs, its versions, its size and its health."""

import os
from typing import TYPE_CHECKING

from pydantic import Field
from rich.console import Console

from shardline.arguments import DEFAULT_ROOT, KEPT_BY_DEFAULT, Location, require_between
from shardline.core.bars import Bars
from shardline.core.console import Shown, err, progress_bar
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, printable
from shardline.store import cleaning
from shardline.store.root import Root
from shardline.tools.root.history import RunList, compare_runs, list_runs, open_root

if TYPE_CHECKING:
    from shardline.tools.root.rollback import RollbackResult
    from shardline.tools.root.verify import VerifyResult


def runs(*ids: str | int, root: Location = DEFAULT_ROOT, name: str | None = None) -> RunList:
    """List the runs, oldest first, or compare two on the same images. Each is given by its id or its version number.

    >>> shardline.runs(name="photos").runs[-1].metrics
    >>> shardline.runs(1, 2, name="photos").paired["eval"].metrics
    """
    typed = list(map(str, ids))
    if typed and len(typed) != 2:
        fix = "Give two ids or version numbers, or none to list them all."
        raise bad_input(" ".join(typed), "a comparison takes two runs", fix)
    opened = _open_and_warn(root, name)
    return compare_runs(opened, name, *typed) if typed else RunList(runs=list_runs(opened, name))


def _open_and_warn(root: Location, name: str | None) -> Root:
    from shardline.tools.root.verify.runs import all_problems

    opened = open_root(os.fspath(root), name)
    for problem in all_problems(opened):
        err.print(printable(f"Warning: {problem}. {problem.fix}"), style="yellow")
    return opened


def rollback(*, root: Location = DEFAULT_ROOT, name: str | None = None, to: int | None = None) -> "RollbackResult":
    """Serve the previous model again, or that of version `to`, as a new version.

    >>> shardline.rollback(name="photos").version
    """
    from shardline.tools.root.rollback import roll_back

    with Bars(err) as bars, bars.passing("rollback") as progress:
        return roll_back(open_root(os.fspath(root), name), name, to, progress)


class CleanResult(cleaning.Cleaned, Shown):
    """What was removed, or in a dry run would be."""

    dry_run: bool = Field(exclude=True)

    def show(self, out: Console) -> None:
        counts = {
            "run": len(self.runs),
            "version": sum(len(numbers) for numbers in self.versions.values()),
            "artifact": len(self.artifacts),
            "cached file": self.cached_files,
        }
        removed = ", ".join(counted(count, noun) for noun, count in counts.items())
        out.print(f"{'Would free' if self.dry_run else 'Freed'} {self.bytes / 1e6:.1f} MB: {removed}")


def clean(
    *,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    keep_runs: int = KEPT_BY_DEFAULT,
    keep_versions: int = KEPT_BY_DEFAULT,
    dry_run: bool = False,
) -> CleanResult:
    """Free space, keeping all that a kept version or an unfinished run needs.

    >>> shardline.clean(keep_runs=2, dry_run=True).bytes
    """
    require_between("--keep-runs", keep_runs, 0)
    require_between("--keep-versions", keep_versions, 1)
    cleaned = cleaning.clean(_open_and_warn(root, name), name, keep_runs, keep_versions, features=True, dry_run=dry_run)
    return CleanResult(**dict(cleaned), dry_run=dry_run)


def verify(*, root: Location = DEFAULT_ROOT, repair: bool = False) -> "VerifyResult":
    """Check every stored file against its checksum. Damage is a result, not an error.

    >>> shardline.verify(repair=True).intact
    """
    from shardline.tools.root.verify import verify as verify_root

    with progress_bar("verify") as progress:
        return verify_root(os.fspath(root), repair, progress)
