"""Which of a candidate's losses the gate refuses. The interval that is shown beside a drop is the one that decides."""

import math
from collections.abc import Sequence

from shardline.core.settings.schema import GateSettings
from shardline.evaluation.intervals import Interval
from shardline.evaluation.paired import Paired
from shardline.store.manifests import Outcome

ROUNDING = 1e-9  # a drop of exactly the tolerance passes

# A few scenes cannot prove a loss, so these are refused without proof. On 30 scenes with one object each, a
# detector's are about midway between what an equal model shows and what one shows that has lost 0.08 of AP.
LARGE_DROPS = {"AP": 0.04, "AP50": 0.06, "mask_AP": 0.04, "mask_AP50": 0.06, "accuracy": 0.1, "mAP": 0.06}
FEW_SCENES = 30  # on fewer, those grow as the noise does
LARGE_DROP_ON_ANY_SPLIT = 0.15
LARGE_CLASS_DROP = 0.5
LARGE_CLASS_DROP_IN_ITEMS = 10  # it must also amount to this many boxes or images

REFUSED: tuple[Outcome, ...] = ("loss", "large_loss")


def outcomes(metric: str, paired: Paired, intervals: Sequence[Interval], gate: GateSettings) -> list[Outcome]:
    """What the gate makes of each row."""
    drops = paired.published - paired.candidate
    is_large = (drops > LARGE_CLASS_DROP + ROUNDING) & (drops * paired.counts >= LARGE_CLASS_DROP_IN_ITEMS - ROUNDING)
    is_large &= paired.counts >= gate.min_count
    is_large[0] = drops[0] >= _large_drop(metric, paired.scenes[0]) - ROUNDING

    def outcome(row: int) -> Outcome:
        if drops[row] <= (gate.class_tolerance if row else gate.tolerance) + ROUNDING:
            return "within_tolerance"
        _, high = intervals[row]
        if high < 0:
            return "loss"
        return "large_loss" if is_large[row] else "chance"

    return [outcome(row) for row in range(len(drops))]


def _large_drop(metric: str, scenes: int) -> float:
    return min(LARGE_DROPS[metric] * math.sqrt(max(FEW_SCENES / scenes, 1)), LARGE_DROP_ON_ANY_SPLIT)
