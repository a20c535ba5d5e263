"""The chance that each label is wrong, from a cross-validated linear probe."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from shardline.tools.data.audit.suspects import ERROR_RATE, LIKELY
from shardline.training.probe import Probed, linear_probe

SHRINKAGES = (0.1, 0.3, 0.6, 0.9)  # the labels choose one
LEAST_TO_LEARN = 2  # labels of a class in the other folds
MOST_DEVIATIONS = 6  # a feature is clipped here, so that one strange image does not bend the model
LOG_TEMPERATURES = (-2, 12)


class Opinion(NamedTuple):
    """Parallel arrays with a row for each label. Classes are numbered from 0 without gaps."""

    judged: np.ndarray  # false where the other folds have too little of the label's class
    wrong: np.ndarray  # the chance that the label is wrong
    alternative: np.ndarray  # the likeliest of the other classes
    agrees: np.ndarray  # whether the label's class is the likeliest
    distance: np.ndarray  # to the nearest class's mean, in the spread within classes


def cross_validate(vectors: np.ndarray, classes: np.ndarray, folds: np.ndarray, content_width: int | None) -> Opinion:
    """A second round learns without the labels that the first one doubts.

    The labels also choose whether the values past `content_width` are read. Where layout says nothing, it is noise.
    """
    vectors = standardised(vectors)
    counts = np.zeros((folds.max() + 1, classes.max() + 1))
    np.add.at(counts, (folds, classes), 1)
    judged = (counts.sum(axis=0) - counts)[folds, classes] >= LEAST_TO_LEARN
    if not judged.any():
        nothing = np.zeros(len(classes))
        return Opinion(judged, nothing, classes, ~judged, nothing)

    def opinion(trusted: np.ndarray, width: int | None, shrinkage: float) -> tuple[float, Opinion]:
        return _calibrated(linear_probe(vectors[:, :width], classes, folds, trusted, shrinkage), classes, judged)

    everything = np.ones(len(classes), bool)
    widths = [content_width, None] if content_width else [None]
    first_round = {choice: opinion(everything, *choice) for choice in product(widths, SHRINKAGES)}
    best = min(first_round, key=lambda choice: first_round[choice][0])
    _, first = first_round[best]
    _, second = opinion(_trusted(first.wrong, classes), *best)
    return second


def standardised(vectors: np.ndarray) -> np.ndarray:
    spread = vectors.std(axis=0) + 1e-6
    return np.asarray(((vectors - vectors.mean(axis=0)) / spread).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS))


def _trusted(wrong: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A class that is doubted for the most part is hard rather than mislabelled, and stays whole."""
    doubted = wrong >= LIKELY
    is_hard = np.bincount(classes, doubted) > np.bincount(classes) / 2
    return ~doubted | is_hard[classes]


def _calibrated(fit: Probed, classes: np.ndarray, judged: np.ndarray) -> tuple[float, Opinion]:
    """At the temperature that explains the labels best, given that some are wrong. The loss comes first."""
    rows = np.arange(len(classes))
    error_rate_by_class = ERROR_RATE / max(fit.priors.shape[1] - 1, 1)

    def logits(log_temperature: float) -> np.ndarray:
        return fit.likelihoods * np.float32(np.exp(-log_temperature)) + fit.priors

    def chances(log_temperature: float) -> tuple[np.ndarray, np.ndarray]:
        """That each label was given rightly, and that it was given by mistake."""
        own = special.softmax(logits(log_temperature), axis=1)[rows, classes].astype(float)
        return (1 - ERROR_RATE) * own, error_rate_by_class * (1 - own)

    def loss(log_temperature: float) -> float:
        rightly, by_mistake = chances(log_temperature)
        return float(-np.log(rightly + by_mistake)[judged].mean())

    # The loss is flat at both ends, so a grid finds the valley first.
    start = min(range(*LOG_TEMPERATURES), key=loss)
    best = optimize.minimize_scalar(loss, bounds=(start - 1, start + 1), options={"xatol": 0.02})
    rightly, by_mistake = chances(best.x)
    scores = logits(best.x)
    agrees = scores.argmax(axis=1) == classes
    scores[rows, classes] = -np.inf
    wrong = np.where(judged, by_mistake / (rightly + by_mistake), 0)
    return best.fun, Opinion(judged, wrong, scores.argmax(axis=1), agrees, fit.distance)
