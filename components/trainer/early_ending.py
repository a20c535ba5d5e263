"""When a sweep gives up on a trial."""

import math
from itertools import pairwise

from shardline.store.sweeps import Curve, Trial

FIRST_SHARE = 0.25  # of the schedule; before it, a score says more about the warm-up than about the settings
LAST_SHARE = 0.9  # past it, ending saves too little
LEAST_SHARE_FOR_A_GAIN = 0.08  # two scores that are closer together say little about the slope
TRIALS_PER_FINALIST = 4
LEAST_FINALISTS = 2
MOST_FINALISTS = 8  # their checkpoints wait on the disk


def finalist_count(trials: int) -> int:
    """How many go on after the first round."""
    wanted = max(math.ceil(trials / TRIALS_PER_FINALIST), LEAST_FINALISTS)
    return min(wanted, MOST_FINALISTS)


def first_round_score(trial: Trial) -> float:
    return _best_until(FIRST_SHARE, trial.curve)


def is_outrun(curve: Curve, leader: Trial | None) -> bool:
    """Whether a trial would be behind where the leader was at this point, even if it repeated its latest gain."""
    if leader is None or leader.score is None or not curve:
        return False
    share, _ = curve[-1]
    best = max(score for _, score in curve)
    if not FIRST_SHARE <= share <= LAST_SHARE or best >= leader.score:
        return False
    return best + _latest_gain(curve) < _best_until(share, leader.curve)


def _latest_gain(curve: Curve) -> float:
    now, latest = curve[-1]
    earlier = [score for share, score in curve if share <= now - LEAST_SHARE_FOR_A_GAIN]
    before = earlier[-1] if earlier else 0
    return max(latest - before, 0)


def _best_until(share: float, curve: Curve) -> float:
    """Trials are not evaluated at quite the same shares, so this goes in a straight line between two evaluations."""
    best = 0.0
    for (start, before), (end, after) in pairwise([(0.0, 0.0), *curve]):
        if end > share:
            return max(best, before + (after - before) * (share - start) / (end - start))
        best = max(best, after)
    return best
