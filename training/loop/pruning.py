"""When a sweep gives up on a trial."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

from shardline.store.sweeps import Curve, Trial

FIRST_SHARE = 0.25  # of the schedule; before it, a score says more about the warm-up than about the settings
LAST_SHARE = 0.9  # past it, ending saves too little
LEAST_SHARE_FOR_A_GAIN = 0.08  # two scores that are closer together say little about the slope


@dataclass
class Pruner:
    """Decides how far one trial trains. A share is one of the whole schedule, with all its phases."""

    pauses_at: float = math.inf  # the share at which it is given a score, even if no evaluation is due
    best: Trial | None = None  # of the finished trials
    curve: Curve = field(default_factory=list)

    def report(self, share: float, score: float) -> None:
        # There are later points if the trial has lost its checkpoints, and so starts over.
        self.curve = [*(point for point in self.curve if point[0] < share), (share, score)]

    def should_prune(self) -> bool:
        share = self.curve[-1][0] if self.curve else 0
        return self.pauses_at <= share < 1 or self._is_outrun(share)

    def _is_outrun(self, share: float) -> bool:
        """Whether it would be behind where the best was at this point, even if it repeated its latest gain."""
        if self.best is None or self.best.score is None or not FIRST_SHARE <= share <= LAST_SHARE:
            return False
        highest = max(score for _, score in self.curve)
        return highest < self.best.score and highest + _latest_gain(self.curve) < best_until(share, self.best.curve)


def _latest_gain(curve: Curve) -> float:
    now, latest = curve[-1]
    earlier = [score for share, score in curve if share <= now - LEAST_SHARE_FOR_A_GAIN]
    before = earlier[-1] if earlier else 0
    return max(latest - before, 0)


def best_until(share: float, curve: Curve) -> float:
    """Trials are not evaluated at quite the same shares, so this goes in a straight line between two evaluations."""
    best = 0.0
    for (start, before), (end, after) in pairwise([(0.0, 0.0), *curve]):
        if end > share:
            return max(best, before + (after - before) * (share - start) / (end - start))
        best = max(best, after)
    return best
