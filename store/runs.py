"""What a run leaves in `<root>/runs/<id>/`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

from shardline.core import storage
from shardline.core.parallel.beam import in_threads
from shardline.core.storage.stored import DamagedFile, Stored
from shardline.store.manifests import STAGES, Manifest
from shardline.store.request import Request
from shardline.store.root import Root
from shardline.store.status import StageStatus

RECORD = "run.json"

Kind = TypeVar("Kind", bound=Stored)
Output = TypeVar("Output", bound=Manifest)


def status_file(root: Root, run_id: str, stage: str) -> str:
    return root.run(run_id, f"{stage}.json")


def output_file(root: Root, run_id: str, stage: str) -> str:
    return root.run(run_id, f"{stage}.manifest.json")


class RunRecord(Stored):
    name: str
    data: str
    started: str  # ISO 8601, in UTC
    settings: dict[str, Any]  # all of them, since defaults may change


def record_start(request: Request, stage: str) -> None:
    """`shardline stage` may use an id again, and give each stage other settings."""
    root, run_id = request.root, request.run_id
    earlier = None if stage == STAGES[0] else _readable(RunRecord, root.run(run_id, RECORD))
    started = earlier.started if earlier else datetime.now(UTC).isoformat(timespec="milliseconds")
    settings = request.settings.model_dump(mode="json")
    if (record := RunRecord(name=request.name, data=request.data, started=started, settings=settings)) != earlier:
        record.write(root.run(run_id, RECORD))
    present = storage.children(root.run(run_id))
    for later in STAGES[STAGES.index(stage) + 1 :]:
        if f"{later}.json" in present:
            storage.remove(status_file(root, run_id, later))


@dataclass(frozen=True)
class Run:
    root: Root
    id: str
    record: RunRecord

    @cached_property
    def statuses(self) -> dict[str, StageStatus]:
        found = {stage: _readable(StageStatus, status_file(self.root, self.id, stage)) for stage in STAGES}
        return {stage: status for stage, status in found.items() if status}

    def has_done(self, stage: str) -> bool:
        return stage in self.statuses and self.statuses[stage].state == "done"

    @property
    def finished(self) -> bool:
        return self.has_done(STAGES[-1])

    @property
    def last_active(self) -> float:
        started = datetime.fromisoformat(self.record.started).timestamp()
        return max([started, *(status.written for status in self.statuses.values())])

    def output(self, kind: type[Output]) -> Output | None:
        return _readable(kind, output_file(self.root, self.id, kind.stage)) if self.has_done(kind.stage) else None


def runs_in(root: Root) -> list[Run]:
    """Oldest first."""
    ids = storage.children(root.run(""))
    records = in_threads(lambda run_id: _readable(RunRecord, root.run(run_id, RECORD)), ids)
    runs = [Run(root, run_id, record) for run_id, record in zip(ids, records, strict=True) if record]
    return sorted(runs, key=lambda run: run.record.started)


def _readable(kind: type[Kind], location: str) -> Kind | None:
    """One run's damaged notes must not stop the others."""
    try:
        return kind.read(location)
    except (FileNotFoundError, NotADirectoryError, DamagedFile):
        return None
