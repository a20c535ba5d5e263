"""Check every file of a root that has a checksum, as `shardline verify` does, and repair what can be repaired."""

from collections.abc import Iterator
from functools import partial

from pydantic import BaseModel
from rich.console import Console

from shardline.core import storage
from shardline.core.console import Shown
from shardline.core.progress import Progress
from shardline.core.text.display import counted, printable
from shardline.models.recorded import recorded_checksums
from shardline.store.root import MARKER, Root
from shardline.store.runs import runs_in
from shardline.tools.root.history import require_root
from shardline.tools.root.verify import artifacts, caches, names, runs
from shardline.tools.root.verify.problem import Check, Problem, json_problems


class DamagedEntry(BaseModel):
    file: str
    state: str  # damaged, missing or unreadable
    fix: str  # for people; empty once it is repaired
    repairable: bool
    repaired: bool


class VerifyResult(Shown):
    """Whether the root is `intact`, and which files are or were `damaged`."""

    root: str
    intact: bool  # after any repairs
    checked: dict[str, int]  # the number of versions, artifacts and runs
    damaged: list[DamagedEntry]
    without_checksums: list[str]  # versions that could only be loaded

    def show(self, out: Console) -> None:
        for entry in self.damaged:
            if entry.repaired:
                out.print(printable(f"Repaired {entry.file}, which was {entry.state}."))
            else:
                out.print(printable(f"{entry.file} is {entry.state}. {entry.fix}"), style="red")
        for version in self.without_checksums:
            out.print(printable(f"{version} has no checksums, so it could only be loaded."))
        checked = ", ".join(counted(count, parts.removesuffix("s")) for parts, count in self.checked.items())
        left = sum(not entry.repaired for entry in self.damaged)
        outcome = f"{counted(left, 'file')} damaged or missing" if left else "all intact"
        out.print(f"Checked {checked} and the caches: {outcome}.")


def verify(typed: str, repair: bool, progress: Progress) -> VerifyResult:
    """Nothing in the root changes without `repair`."""
    root = Root(storage.absolute(typed))
    require_root(root, typed)
    all_runs = runs_in(root)
    version_checks = names.version_checks(root, all_runs)
    artifact_checks = artifacts.checks(root, all_runs)
    run_checks = runs.checks(root)
    marker = storage.join(root.location, MARKER)
    checks = [
        Check(marker, partial(json_problems, marker, required=True, repair=root.create)),
        *names.record_checks(root),
        *version_checks,
        *artifact_checks,
        *run_checks,
        *caches.checks(root),
    ]
    progress.start("checking", len(checks), "parts")
    entries = [_entry(problem, repair) for problem in _problems(checks, progress)]
    damaged = list({entry.file: entry for entry in entries}.values())  # two checkpoints may name the same best one
    return VerifyResult(
        root=root.location,
        intact=all(entry.repaired for entry in damaged),
        checked={"versions": len(version_checks), "artifacts": len(artifact_checks), "runs": len(run_checks)},
        damaged=damaged,
        without_checksums=[check.location for check in version_checks if not recorded_checksums(check.location)],
    )


def _problems(checks: list[Check], progress: Progress) -> Iterator[Problem]:
    for check in checks:
        if check.problems():  # a run or a cleaning may have been at work just there, so only a second look counts
            yield from check.problems()
        progress.advance()


def _entry(problem: Problem, repair: bool) -> DamagedEntry:
    repaired = False
    if repair and problem.repair:
        problem.repair()
        repaired = True
    return DamagedEntry(
        file=problem.file,
        state=problem.state,
        fix="" if repaired else problem.fix,
        repairable=problem.repair is not None,
        repaired=repaired,
    )
