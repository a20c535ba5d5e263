"""Two models' scores on the same images, and what each scene adds to the difference."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shardline.tasks.contributions import Contributions


@dataclass(frozen=True, eq=False)
class Paired:
    """Each array has a row for the overall score, followed by one for each class."""

    candidate: np.ndarray
    published: np.ndarray
    counts: np.ndarray  # true boxes or images
    gains: sparse.csr_array  # a column for each scene, with what it adds to candidate minus published
    scenes: np.ndarray  # how many hold the row's true boxes or images


def pair(candidate: Contributions, published: Contributions, scenes: np.ndarray) -> Paired:
    """`scenes` has each image's scene."""
    class_counts = candidate.class_counts
    candidate_earned = _by_row_and_scene(candidate, candidate.earned, scenes)
    published_earned = _by_row_and_scene(published, published.earned, scenes)
    return Paired(
        candidate=np.append(candidate.overall, candidate.class_scores),
        published=np.append(published.overall, published.class_scores),
        counts=np.append(class_counts.sum(), class_counts),
        gains=candidate_earned - published_earned,
        scenes=(_by_row_and_scene(candidate, candidate.counts, scenes) > 0).sum(axis=1),
    )


def _by_row_and_scene(contributions: Contributions, values: np.ndarray, scenes: np.ndarray) -> sparse.csr_array:
    """Add up a value of each entry, in units of the scores."""
    class_counts = np.maximum(contributions.class_counts, 1)
    shape = (len(class_counts), scenes.max() + 1)
    positions = (contributions.classes, scenes[contributions.images])
    by_class = sparse.csr_array((values / class_counts[contributions.classes], positions), shape)
    overall = sparse.csr_array(contributions.class_weights[np.newaxis]) @ by_class
    return sparse.vstack([overall, by_class], format="csr")
