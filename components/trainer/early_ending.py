"""When a sweep gives up on a trial."""

from itertools import pairwise

from shardline.store.sweeps import Curve, Trial

FIRST_SHARE = 0.25  # of the schedule; before it, a score says more about the warm-up than about the settings
LAST_SHARE = 0.9  # past it, ending saves too little


def is_outrun(curve: Curve, leader: Trial | None) -> bool:
    """Whether a trial would be behind where the leader was at this point, even if it repeated its latest gain."""
    if leader is None or leader.score is None or not curve:
        return False
    share, latest = curve[-1]
    best = max(score for _, score in curve)
    if not FIRST_SHARE <= share <= LAST_SHARE or best >= leader.score:
        return False
    gain = max(latest - curve[-2][1], 0) if len(curve) > 1 else 0
    return best + gain < _best_until(share, leader.curve)


def _best_until(share: float, curve: Curve) -> float:
    """Trials are not evaluated at quite the same shares, so this goes in a straight line between two evaluations."""
    best = 0.0
    for (start, before), (end, after) in pairwise([(0.0, 0.0), *curve]):
        if end > share:
            return max(best, before + (after - before) * (share - start) / (end - start))
        best = max(best, after)
    return best
