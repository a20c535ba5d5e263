"""Draw one bar per stage from the files that the stages write."""

from shardline.components.base.execution import title_of
from shardline.core.bars import Bar, Bars
from shardline.core.errors import InputError, ShardlineError
from shardline.core.text.display import duration
from shardline.store.manifests import STAGES
from shardline.store.request import Request
from shardline.store.runs import status_file
from shardline.store.status import StageStatus


class Watcher:
    """Follows a run, on this machine or on a cluster, through the status files in its folder."""

    def __init__(self, request: Request, bars: Bars) -> None:
        self._request = request
        self._bars = bars
        self._stage_bars: dict[str, Bar] = {}
        self._statuses: dict[str, StageStatus] = {}  # as last drawn

    @property
    def finished(self) -> bool:
        return self._is_done(STAGES[-1])

    def refresh(self) -> StageStatus | None:
        """Update the bars. Returns the status of the furthest stage that has started."""
        furthest = None
        for stage in STAGES:
            if furthest and furthest.state == "done":
                self._bar(stage)  # its process or its pod may take long to start
            if not self._is_done(stage):
                status = StageStatus.read_if_there(status_file(self._request.root, self._request.run_id, stage))
                if status is None:
                    break
                _draw(self._bar(stage), self._statuses.get(stage, StageStatus()), status)
                self._statuses[stage] = status
            furthest = self._statuses[stage]
        return furthest

    def _is_done(self, stage: str) -> bool:
        return stage in self._statuses and self._statuses[stage].state == "done"

    def _bar(self, stage: str) -> Bar:
        if stage not in self._stage_bars:
            self._stage_bars[stage] = self._bars.watch(title_of(stage))
        return self._stage_bars[stage]


def raise_failure(status: StageStatus | None) -> None:
    """Raise the error that a stage recorded, if it did."""
    if status is None or not status.error:
        return
    if status.exit_status == InputError.exit_status:
        raise InputError(status.error)
    raise ShardlineError(status.error)


def _draw(bar: Bar, previous: StageStatus, current: StageStatus) -> None:
    """Apply to the bar what changed between two statuses."""
    for note in current.notes[len(previous.notes) :]:
        bar.note(note)
    if current.activity == previous.activity and current.total == previous.total:
        newly_completed = current.completed - previous.completed
    else:
        bar.start(current.activity, current.total, current.unit)
        newly_completed = current.completed
    if current.seconds_left is not None:
        bar.expect(current.seconds_left)
    if newly_completed:
        bar.advance(newly_completed, current.detail)
    if current.state == "done":
        bar.finish("reused" if current.reused else f"done in {duration(current.seconds)}")
