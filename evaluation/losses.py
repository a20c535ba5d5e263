"""Which of a candidate's losses the gate refuses: those past the tolerance that chance does not explain.

If two models are equally good, it is a toss-up which of them does better on a scene. So the test swaps their results
on random scenes, and sees how often that gives a loss as large as the real one. Among many classes some always lose,
so a class is measured against the worst class of each swap (Westfall and Young's method). That keeps far more power
than dividing the level by the number of classes.
"""

import numpy as np
from scipy import sparse

from shardline.core.settings.schema import GateSettings
from shardline.evaluation.paired import Paired
from shardline.store.manifests import Outcome

SWAPS = 1000
SWAPS_AT_A_TIME = 100  # bounds the memory
LEVEL = 0.01  # how often an equal model may be refused: once for the overall score, and once for all classes together
STANDARD_ERRORS_AT_LEVEL = 2.326
ROUNDING = 1e-9  # a drop of exactly the tolerance passes

# A few scenes cannot prove any loss, so these are refused without proof.
LARGE_DROP = 0.1
LARGE_DROP_ON_FEW_SCENES = 0.15
FEW_SCENES = 40
LARGE_CLASS_DROP = 0.5
LARGE_CLASS_DROP_IN_ITEMS = 10  # it must also amount to this many boxes or images

REFUSED: tuple[Outcome, ...] = ("loss", "large_loss")


def outcomes(paired: Paired, gate: GateSettings) -> list[Outcome]:
    """What the gate makes of each row."""
    drops = paired.published - paired.candidate
    is_overall = np.arange(len(drops)) == 0
    is_gated_class = ~is_overall & (paired.counts >= gate.min_count)
    tolerances = np.where(is_overall, gate.tolerance, gate.class_tolerance)
    is_past_tolerance = drops > tolerances + ROUNDING

    is_proven = np.zeros(len(drops), bool)
    for family in (is_overall, is_gated_class):
        if is_past_tolerance[family].any():
            is_proven[family] = _beyond_chance(paired.gains[np.flatnonzero(family)], paired.scenes[family])
    is_large = _is_large(drops, paired)

    def outcome(row: int) -> Outcome:
        if not (is_overall[row] or is_gated_class[row]):
            return "not_gated"
        if not is_past_tolerance[row]:
            return "within_tolerance"
        if is_proven[row]:
            return "loss"
        return "large_loss" if is_large[row] else "chance"

    return [outcome(row) for row in range(len(drops))]


def _is_large(drops: np.ndarray, paired: Paired) -> np.ndarray:
    is_large = (drops > LARGE_CLASS_DROP + ROUNDING) & (drops * paired.counts >= LARGE_CLASS_DROP_IN_ITEMS - ROUNDING)
    large_drop = LARGE_DROP_ON_FEW_SCENES if paired.scenes[0] < FEW_SCENES else LARGE_DROP
    is_large[0] = drops[0] >= large_drop - ROUNDING
    return is_large


def _beyond_chance(gains: sparse.csr_array, scenes: np.ndarray) -> np.ndarray:
    """For each row, whether its loss is one that equal models would rarely show in any of the rows."""
    scaled = sparse.diags_array(np.sqrt(scenes)) @ gains  # so that a small class does not outshout the large ones
    losses = -scaled.sum(axis=1)
    margins = STANDARD_ERRORS_AT_LEVEL * np.sqrt(scaled.power(2).sum(axis=1))

    # Swapped, a class that has clearly gained would pass for a large chance loss, and hide a real one.
    has_not_gained = losses >= -margins
    worst_by_chance = _worst_loss_of_each_swap(scaled[np.flatnonzero(has_not_gained)])
    is_rare = losses > np.quantile(worst_by_chance, 1 - LEVEL, method="higher") + ROUNDING
    # One scene can shift the precision of all others a little. Swaps would count that as many losses; the margin not.
    return is_rare & (losses >= margins)


def _worst_loss_of_each_swap(gains: sparse.csr_array) -> np.ndarray:
    gains = gains[:, np.unique(gains.indices)]  # only the scenes on which the models differ
    rng = np.random.default_rng(0)
    totals = gains.sum(axis=1)[:, np.newaxis]
    worst = []
    for _ in range(SWAPS // SWAPS_AT_A_TIME):
        is_swapped = rng.integers(2, size=(gains.shape[1], SWAPS_AT_A_TIME), dtype=bool)
        losses = 2 * (gains @ is_swapped) - totals
        worst.append(losses.max(axis=0, initial=0))
    return np.concatenate(worst)
