"""Missing and wrong labels of images that have several, from a cross-validated ridge regression on all at once."""

import numpy as np
from scipy import optimize, special

from shardline.core.data.dataset import Dataset
from shardline.tools.data.audit.class_suspects import FOLDS
from shardline.tools.data.audit.evidence import Evidence
from shardline.tools.data.audit.folds import deal_folds
from shardline.tools.data.audit.opinion import LEAST_TO_LEARN, standardised
from shardline.tools.data.audit.suspects import ERROR_RATE, LEAST_SCORE, Suspect

PENALTIES = (0.03, 0.3, 3)  # for each image. Each label chooses one


def label_suspects(dataset: Dataset, evidence: Evidence) -> tuple[list[Suspect], list[str]]:
    """A suspect for each label that an image should gain or lose, and the classes that could not be judged."""
    examples = dataset.examples
    by_name = {place.name: vector[: evidence.content_width] for place, vector in evidence.vectors.items()}
    vectors = standardised(np.stack([by_name[example.name] for example in examples]))
    is_given = np.array([np.isin(list(dataset.labels), example.instances.classes) for example in examples])
    folds = np.array(deal_folds(examples, FOLDS))
    estimates = _out_of_fold(vectors, is_given, folds)

    suspects, unjudged = [], []
    for name, given, own in zip(dataset.labels.values(), is_given.T, estimates.T, strict=True):
        elsewhere = given.sum() - np.bincount(folds, given)[folds]
        judged = elsewhere >= LEAST_TO_LEARN
        if given.any() and not judged[given].all():
            unjudged.append(name)
        wrong = np.zeros(len(given))
        if given[judged].any():
            wrong[judged] = _chance_of_mistakes(own[judged], given[judged])
        for image in np.flatnonzero(wrong >= LEAST_SCORE).tolist():
            file, score = examples[image].name, float(wrong[image])
            if given[image]:
                suspects.append(Suspect(file, "wrong_label", score, name, None))
            else:
                suspects.append(Suspect(file, "missing_label", score, None, name))
    return suspects, unjudged


def _out_of_fold(vectors: np.ndarray, is_given: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """[image, class]: about 1 for a label that the other folds lead one to expect, and about 0 otherwise."""
    estimates = np.zeros((len(PENALTIES), *is_given.shape), np.float32)
    for fold in np.unique(folds):
        held_out = folds == fold
        learned, shares = vectors[~held_out], is_given[~held_out].mean(axis=0)
        variances, axes = np.linalg.eigh(learned.T @ learned)
        along_axes = axes.T @ (learned.T @ (is_given[~held_out] - shares))
        for own, penalty in zip(estimates, PENALTIES, strict=True):
            own[held_out] = shares + vectors[held_out] @ axes @ (
                along_axes / (variances + penalty * len(learned))[:, None]
            )
    best = np.square(estimates - is_given).sum(axis=1).argmin(axis=0)
    return np.take_along_axis(estimates, best[None, None], axis=0)[0]


def _chance_of_mistakes(estimates: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Logistic regression, which allows for a share of the labels being left out, and as many given by mistake."""
    extra_rate = ERROR_RATE * min(given.sum() / max((~given).sum(), 1), 1)

    def chances(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That each image came by its label, or its lack of one, rightly; and that it did by mistake."""
        shown = special.expit(weights[0] + weights[1] * estimates)
        rightly = np.where(given, shown * (1 - ERROR_RATE), (1 - shown) * (1 - extra_rate))
        return rightly, np.where(given, (1 - shown) * extra_rate, shown * ERROR_RATE)

    def loss(weights: np.ndarray) -> float:
        return float(-np.log(np.add(*chances(weights)) + 1e-12).sum() + 1e-3 * weights @ weights)

    rightly, by_mistake = chances(optimize.minimize(loss, np.array([-3.0, 6.0]), bounds=[(None, None), (0, None)]).x)
    return np.asarray(by_mistake / (rightly + by_mistake + 1e-12))
