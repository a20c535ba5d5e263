"""Intervals of scores and of changes. They count whole scenes: the frames of one video are no independent evidence."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from shardline.evaluation.paired import Paired
from shardline.tasks.contributions import Contributions

LEAST_RESAMPLES = 1000
MOST_RESAMPLES = 10_000  # few scenes give a wide interval, whose ends take more to settle, and cost little
WEIGHTS_IN_ALL = 1_000_000
# These two bound the memory.
RESAMPLES_AT_A_TIME = 100
WEIGHTS_AT_A_TIME = 2_000_000
PERCENTILES = (2.5, 97.5)
IMAGINED_SCENES = 0.5  # that are all wrong, and as many that are all right: Jeffreys' prior

SWAPS = 2000
# How often an equal model's interval lies below zero: for the overall score, and for any of the classes.
OVERALL_TAIL = 0.025
CLASSES_TAIL = 0.005

Interval = tuple[float, float]


def score_interval(score: float, contributions: Contributions, scenes: np.ndarray) -> Interval:
    """The 95% interval of an overall score. `scenes` has each image's scene.

    A resample gives each scene a random weight (the Bayesian bootstrap), so no class is ever missing from one.
    Resampling alone cannot find a mistake that the sample lacks, so a perfect score would get no width. The imagined
    scenes stand for what has not been seen. For accuracy on separate images, the result is Jeffreys' interval.
    """
    entry_scenes = scenes[contributions.images]
    entry_weights = contributions.item_weights[contributions.classes]
    earned = np.bincount(entry_scenes, contributions.earned * entry_weights)
    shares = np.bincount(entry_scenes, contributions.counts * entry_weights)
    earned += (score - earned.sum()) * shares  # so that it adds up to the reported figure

    effective_scenes = 1 / np.square(shares).sum()  # fewer than there are, if some weigh far more than others
    rng = np.random.default_rng(0)
    by_scene = effective_scenes * np.stack([earned, shares])
    resampled_earned, resampled_size = np.hstack([by_scene @ weights for weights in _weights(len(shares), rng)])
    all_right, all_wrong = rng.gamma(IMAGINED_SCENES, size=(2, len(resampled_size)))
    resampled = (resampled_earned + all_right) / (resampled_size + all_right + all_wrong)
    low, high = np.percentile(resampled, PERCENTILES).clip(0, 1).tolist()
    return min(low, score), max(high, score)


def change_intervals(paired: Paired) -> list[Interval]:
    """For each row, the interval of the candidate's score minus the published model's.

    If two models are equally good, it is a toss-up which of them does better on a scene. An interval reaches as far
    from the change as such toss-ups would move it. The overall one holds 95% of the time. Among many classes some
    always lose, so theirs are wide enough to hold all together 99% of the time.
    """
    errors = np.sqrt(paired.gains.power(2).sum(axis=1))
    margins = -special.ndtri(CLASSES_TAIL) * errors
    margins[0] = -special.ndtri(OVERALL_TAIL) * errors[0]
    # Swapped, a class that has clearly gained would pass for a large chance loss, and hide a real one.
    swapped = 1 + np.flatnonzero((paired.gains.sum(axis=1) <= margins)[1:])
    scales = np.sqrt(np.maximum(paired.scenes, 1))  # so that a small class does not outshout the large ones
    worst_by_chance = _worst_loss_by_chance((sparse.diags_array(scales) @ paired.gains)[swapped])
    # One scene can shift the precision of all others a little. Swaps would count that as many losses; the error not.
    margins[1:] = np.maximum(margins, worst_by_chance / scales)[1:]
    margins[paired.scenes == 1] = np.inf  # one scene says nothing about the next

    changes = paired.candidate - paired.published
    # The swaps can reach just the change itself, and rounding errors must not make that a proof.
    lows, highs = np.clip([changes - margins, changes + margins], -paired.published, 1 - paired.published).round(9)
    return list(zip((lows + 0.0).tolist(), (highs + 0.0).tolist(), strict=True))  # adding turns -0.0 into 0.0


def _worst_loss_by_chance(gains: sparse.csr_array) -> float:
    """The loss that the worst row rarely exceeds when the two models' results are swapped on random scenes.

    This is Westfall and Young's method. It keeps far more power than dividing the tail by the number of rows.
    """
    gains = gains[:, np.unique(gains.indices)]  # only the scenes on which the models differ
    rng = np.random.default_rng(0)
    totals = gains.sum(axis=1)[:, np.newaxis]
    worst = []
    for _ in range(SWAPS // RESAMPLES_AT_A_TIME):
        is_swapped = rng.integers(2, size=(gains.shape[1], RESAMPLES_AT_A_TIME), dtype=bool)
        losses = 2 * (gains @ is_swapped) - totals
        worst.append(losses.max(axis=0, initial=0))
    return float(np.quantile(np.concatenate(worst), 1 - CLASSES_TAIL, method="higher"))


def _weights(scene_count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Arrays with a row for each scene and a column for each resample."""
    resamples = min(max(WEIGHTS_IN_ALL // scene_count, LEAST_RESAMPLES), MOST_RESAMPLES)
    at_a_time = min(RESAMPLES_AT_A_TIME, math.ceil(WEIGHTS_AT_A_TIME / scene_count))
    for _ in range(math.ceil(resamples / at_a_time)):
        yield rng.standard_exponential((scene_count, at_a_time))
