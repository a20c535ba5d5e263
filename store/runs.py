"""What a run leaves in `<root>/runs/<id>/`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

from pydantic import field_validator

from shardline.core import storage
from shardline.core.parallel.overlap import in_threads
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
    """The run's own copy of the stage's manifest."""
    return root.run(run_id, f"{stage}.manifest.json")


class RunRecord(Stored):
    """What a run was started with."""

    name: str
    data: str
    started: str  # ISO 8601, in UTC
    settings: dict[str, Any]  # all of them, since defaults may change

    @field_validator("started")
    @classmethod
    def _is_a_time(cls, started: str) -> str:
        datetime.fromisoformat(started)
        return started


def record_start(request: Request, stage: str) -> None:
    """Write the run's record as a stage starts, and drop the statuses of the stages after it.

    Either can be there already: `shardline stage` may use an id again, and give each stage other settings.
    """
    location = request.root.run(request.run_id, RECORD)
    earlier = None if stage == STAGES[0] else read_if_intact(RunRecord, location)
    record = RunRecord(
        name=request.name,
        data=request.data,
        started=earlier.started if earlier else datetime.now(UTC).isoformat(timespec="milliseconds"),
        settings=request.settings.model_dump(mode="json"),
    )
    if record != earlier:
        record.write(location)
    _remove_later_statuses(request, stage)


def _remove_later_statuses(request: Request, stage: str) -> None:
    present = storage.children(request.root.run(request.run_id))
    for later_stage in STAGES[STAGES.index(stage) + 1 :]:
        if f"{later_stage}.json" in present:
            storage.remove(status_file(request.root, request.run_id, later_stage))


@dataclass(frozen=True)
class Run:
    """A run as its folder shows it. It may have ended, be under way, or have been killed."""

    root: Root
    id: str
    record: RunRecord

    @cached_property
    def statuses(self) -> dict[str, StageStatus]:
        """The status of each stage that has started."""
        statuses = {}
        for stage in STAGES:
            if status := read_if_intact(StageStatus, status_file(self.root, self.id, stage)):
                statuses[stage] = status
        return statuses

    def has_done(self, stage: str) -> bool:
        return stage in self.statuses and self.statuses[stage].state == "done"

    @property
    def finished(self) -> bool:
        return self.has_done(STAGES[-1])

    @property
    def last_active(self) -> float:
        """When it last wrote anything, in seconds since 1970."""
        started = datetime.fromisoformat(self.record.started).timestamp()
        written = [status.written for status in self.statuses.values()]
        return max([started, *written])

    def output(self, kind: type[Output]) -> Output | None:
        """A stage's manifest, once that stage is done."""
        if not self.has_done(kind.stage):
            return None
        return read_if_intact(kind, output_file(self.root, self.id, kind.stage))


def runs_in(root: Root) -> list[Run]:
    """The root's runs, oldest first."""
    ids = storage.children(root.run(""))
    records = in_threads(lambda run_id: read_if_intact(RunRecord, root.run(run_id, RECORD)), ids)
    runs = [Run(root, run_id, record) for run_id, record in zip(ids, records, strict=True) if record]
    return sorted(runs, key=lambda run: run.record.started)


def read_if_intact(kind: type[Kind], location: str) -> Kind | None:
    """A damaged file counts as missing, so that one run's folder cannot stop the other runs."""
    try:
        return kind.read(location)
    except (FileNotFoundError, NotADirectoryError, DamagedFile):
        return None
