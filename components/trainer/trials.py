"""A sweep's two rounds: every trial takes the start of its schedule, and the best of them go on to the end."""

from collections.abc import Iterator, Sequence

from shardline.components.base.stage import Stage
from shardline.components.trainer.early_ending import FIRST_SHARE, finalist_count, first_round_score
from shardline.components.trainer.entrant import Entrant
from shardline.core.progress import Progress
from shardline.store.sweeps import Trial
from shardline.training.job import Handover


class Trials:
    """A trial is named by its place among the stages. Only those that may still win keep their checkpoints."""

    def __init__(self, stages: Sequence[Stage], finalists: int | None = None) -> None:
        handover = Handover()
        self._entrants = [Entrant(stage, handover) for stage in stages]
        self._leader: Entrant | None = None
        # Building the network a second time would count against a time limit.
        is_timed = any(stage.request.settings.train.max_minutes for stage in stages)
        usual_finalists = len(stages) if is_timed else finalist_count(len(stages))
        self.finalists = min(finalists or usual_finalists, len(stages))
        self.has_first_round = self.finalists < len(stages)

    @property
    def results(self) -> list[Trial]:
        return [entrant.trial for entrant in self._entrants]

    def begin(self, place: int, progress: Progress) -> Trial:
        """A trial's first round."""
        trial = self._entrants[place].train(progress, pauses_at=FIRST_SHARE)
        for behind in self._ranking()[self.finalists :]:
            self._entrants[behind].discard()
        if trial.state == "failed":
            self._entrants[place].discard()
        return trial

    def final_round(self) -> Iterator[int]:
        """The places to `finish`, in turn. One that fails makes room for the next, and a finished one needs none."""
        room = self.finalists
        for place in self._ranking():
            entrant = self._entrants[place]
            if entrant.trial.state == "finished" or (room > 0 and not entrant.error):
                yield place
            if not entrant.error:
                room -= 1

    def finish(self, place: int, progress: Progress) -> Trial:
        """Train it to the end, unless the best finished one outruns it."""
        entrant = self._entrants[place]
        leader = self._leader
        trial = entrant.train(progress, leader.trial if leader else None)
        if trial.state != "finished" or (leader and (trial.score or 0) <= (leader.trial.score or 0)):
            entrant.discard()
            return trial
        if leader:
            leader.discard()
        self._leader = entrant
        return trial

    def best(self) -> int:
        """The place of the finished trial with the highest score. If all failed, the first one's error is raised."""
        if self._leader is None:
            raise next(entrant.error for entrant in self._entrants if entrant.error)
        return self._entrants.index(self._leader)

    def _ranking(self) -> list[int]:
        """By the first round. Equals, such as those that have not begun, keep their order."""
        scores = [first_round_score(trial) for trial in self.results]
        return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
