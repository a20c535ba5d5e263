"""When an image is unlike a model's training data.

Its *novelty* is 1 minus the cosine between its features and the nearest group of training images (Sun et al., 2022).
"""

from collections.abc import Iterable

import numpy as np
from scipy import special

from shardline.core.data.instances import Instances

MOST_GROUPS = 128
ROUNDS = 10  # of k-means
FLAGGED_SHARE = 0.025  # of images like the held-out ones
LEAST_NOVELTY = 1e-6


def find_groups(pooled: np.ndarray) -> np.ndarray:
    """Their directions, by spherical k-means. It starts from the images that are furthest apart, to keep rare kinds."""
    embeddings = _unit(pooled)
    chosen = [0]
    nearest = embeddings @ embeddings[0]
    while len(chosen) < min(MOST_GROUPS, len(embeddings)):
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, embeddings @ embeddings[chosen[-1]])
    groups = embeddings[chosen]
    for _ in range(ROUNDS):
        members = (embeddings @ groups.T).argmax(axis=1)
        groups = _unit((members == np.unique(members)[:, None]) @ embeddings)
    return groups


def _unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12), np.float32)


def unfamiliar_above(predictions: Iterable[Instances]) -> float | None:
    """From the predictions for held-out images. None if they are too few to have a spread.

    The logarithms of the novelties are about normal. Their prediction interval reaches past the highest of a few
    images, as the next image may.
    """
    novelties = np.array([found.appearance.novelty for found in predictions if found.appearance])
    count = len(novelties)
    if count < 2:
        return None
    logarithms = np.log(novelties.clip(min=LEAST_NOVELTY))
    reach = special.stdtrit(count - 1, 1 - FLAGGED_SHARE) * np.sqrt(1 + 1 / count)
    bound = np.exp(logarithms.mean() + reach * logarithms.std(ddof=1))
    return float(max(bound, np.quantile(novelties, 1 - FLAGGED_SHARE, method="higher")))
