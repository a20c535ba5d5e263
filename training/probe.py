"""The linear probe: linear discriminant analysis. It has a closed form, and a few wrong labels hardly move it."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

NEVER_HELD_OUT = -1  # in place of a fold
CHUNK = 4096


class Probed(NamedTuple):
    """A row for each vector, of zeros where it was never held out."""

    likelihoods: np.ndarray  # [vector, class] logarithms, up to a constant for each vector
    priors: np.ndarray  # [vector, class] logarithms of the classes' counts in the other folds
    distance: np.ndarray  # to the nearest class's mean, in the spread within classes


def linear_probe(
    vectors: np.ndarray, classes: np.ndarray, folds: np.ndarray, trusted: np.ndarray, shrinkage: float
) -> Probed:
    """Judge each fold by the trusted labels of the others. Classes are numbered from 0 without gaps.

    `shrinkage` is how far the covariance is drawn towards the identity.
    """
    shape = (len(classes), classes.max() + 1)
    probed = Probed(np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(len(classes)))
    products = _products(vectors, trusted)
    identity = np.eye(len(products), dtype=np.float32)
    for fold in np.setdiff1d(folds, NEVER_HELD_OUT):
        held_out = folds == fold
        learned = trusted & ~held_out
        members = sparse.csr_array((learned.astype(np.float32), (classes, np.arange(len(classes)))))
        counts = members.sum(axis=1)
        means = (members @ vectors) / np.maximum(counts, 1)[:, None]
        scatter = products - _products(vectors, trusted & held_out) - (means.T * counts) @ means
        root = linalg.cholesky((1 - shrinkage) * scatter / max(counts.sum(), 1) + shrinkage * identity, lower=True)
        centres = linalg.solve_triangular(root, means.T, lower=True).T
        points = linalg.solve_triangular(root, vectors[held_out].T, lower=True).T
        likelihoods = points @ centres.T - (centres**2).sum(axis=1) / 2
        probed.likelihoods[held_out] = likelihoods
        probed.priors[held_out] = np.log(np.maximum(counts, 1e-30))
        probed.distance[held_out] = np.sqrt(((points**2).sum(axis=1) - 2 * likelihoods.max(axis=1)).clip(min=0))
    return probed


def _products(vectors: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The sum of the chosen vectors' outer products, without a copy of them all."""
    total = np.zeros((vectors.shape[1], vectors.shape[1]), np.float32)
    rows = np.flatnonzero(chosen)
    for start in range(0, len(rows), CHUNK):
        part = vectors[rows[start : start + CHUNK]]
        total += part.T @ part
    return total
