"""Draw one bar per stage from the files that the stages write."""

from shardline.core.bars import Bar, Bars
from shardline.core.errors import InputError, ShardlineError
from shardline.core.text.wording import duration
from shardline.store.manifests import STAGES
from shardline.store.request import Request
from shardline.store.runs import status_file
from shardline.store.status import StageStatus


def title(stage: str) -> str:
    return stage.title().replace("_", "")


class Watcher:
    def __init__(self, request: Request, bars: Bars) -> None:
        self._request, self._bars = request, bars
        self._shown: dict[str, tuple[Bar, StageStatus]] = {}

    @property
    def finished(self) -> bool:
        return STAGES[-1] in self._shown and self._shown[STAGES[-1]][1].state == "done"

    def refresh(self) -> StageStatus | None:
        """Returns the status of the furthest stage."""
        status = None
        for stage in STAGES:
            if stage in self._shown and self._shown[stage][1].state == "done":
                status = self._shown[stage][1]
            elif current := StageStatus.read_if_there(status_file(self._request.root, self._request.run_id, stage)):
                bar, before = self._shown.get(stage) or (self._bars.watch(title(stage)), StageStatus())
                _draw(bar, before, current)
                self._shown[stage], status = (bar, current), current
            else:
                break
        return status


def raise_failure(status: StageStatus | None) -> None:
    """Raise the error that a stage recorded, if it did."""
    if status and status.error:
        raise (InputError if status.exit_status == InputError.exit_status else ShardlineError)(status.error)


def _draw(bar: Bar, before: StageStatus, now: StageStatus) -> None:
    for note in now.notes[len(before.notes) :]:
        bar.note(note)
    fresh = (now.activity, now.total) != (before.activity, before.total)
    if fresh:
        bar.start(now.activity, now.total, now.unit)
    if step := now.completed - (0 if fresh else before.completed):
        bar.advance(step, now.detail)
    if now.state == "done":
        bar.finish("reused" if now.reused else f"done in {duration(now.seconds)}")
