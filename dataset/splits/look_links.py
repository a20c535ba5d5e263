"""Link the images of a batch by what they show.

A high likeness is enough by itself. A lower one counts where something else speaks for it: no other scene comes near
the pair, or the batch has already turned out to be made of frames.
"""

import numpy as np

from shardline.dataset.splits.batch import DISTANCE_NOISE, FEWEST_FRAMES, Batch

# Moved frames have a likeness of about 0.95. Different people who make one sign before one wall stay below 0.9.
_SAME_SCENE = 0.9
_WORTH_ALIGNING = 0.12  # the greatest distance at which that likeness is looked for

_STANDS_OUT = 0.5  # the pair's distance, as a share of that to other scenes
_RIVAL_RANK = 3  # the nearest few may be further images of the same scene
_SAME_SCENE_IF_IT_STANDS_OUT = 0.6

_SAMPLE_SIZE = 24
_USUAL_AMONG_FRAMES = 0.84  # a batch is made of frames if half of its images are this like their nearest neighbour
_SHORTFALL_FACTOR = 3  # a likeness may then be this many times as far from 1 as the usual one
_NEAR_AMONG_FRAMES = 0.3  # the pair's distance, as a share of that to a stranger
_ATTEMPTS_AMONG_FRAMES = 4

_LARGEST_STRAY = 2
_SAME_SCENE_FOR_A_STRAY = 0.4


def link_by_look(batch: Batch) -> None:
    """In each round, every scene tries to join the one that is nearest to it, as in Borůvka's algorithm."""
    recognisable = batch.recognisable()
    untried = np.where(recognisable & recognisable[:, None], batch.distances, np.inf)
    np.fill_diagonal(untried, np.inf)
    usual = _usual_likeness(batch, untried)
    among_frames = usual >= _USUAL_AMONG_FRAMES
    attempts = _ATTEMPTS_AMONG_FRAMES if among_frames else 1
    failures = np.zeros(len(untried), int)  # by scene, since it last grew
    while True:
        scenes = np.array(batch.scenes.roots())
        untried[scenes[:, None] == scenes] = np.inf
        firsts, seconds = _nearest_pairs(untried, scenes, failures[scenes] < attempts)
        if not len(firsts):
            break
        untried[firsts, seconds] = np.inf
        failures[scenes[firsts]] += 1

        needed = _needed_likeness(batch, firsts, seconds, scenes)
        if among_frames:
            near = _are_near(batch, firsts, seconds)
            needed[near] = np.minimum(needed[near], 1 - _SHORTFALL_FACTOR * (1 - usual))
        same = np.isfinite(needed)
        same[same] = batch.likeness(firsts[same], seconds[same]) >= needed[same]
        for first, second in zip(firsts[same].tolist(), seconds[same].tolist(), strict=True):
            batch.link(first, second)
            failures[batch.scenes.root(first)] = 0
    if among_frames:
        _attach_strays(batch, scenes)


def _usual_likeness(batch: Batch, distances: np.ndarray) -> float:
    """The median likeness of an image to its nearest neighbour."""
    sample = np.arange(0, len(distances), 1 + len(distances) // _SAMPLE_SIZE)
    close = sample[distances[sample].min(axis=1) <= _WORTH_ALIGNING]
    if len(close) < len(sample) / 2:
        return 0
    likeness = np.zeros(len(sample))
    likeness[: len(close)] = batch.likeness(close, distances[close].argmin(axis=1))
    return float(np.median(likeness))


def _nearest_pairs(distances: np.ndarray, scenes: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each scene of `active` images, the image that is nearest to another scene, and its neighbour there."""
    neighbours = distances.argmin(axis=1)
    nearest = distances[np.arange(len(scenes)), neighbours]
    order = np.argsort(nearest, kind="stable")
    order = order[active[order] & np.isfinite(nearest[order])]
    _, first_of_each_scene = np.unique(scenes[order], return_index=True)
    firsts = order[first_of_each_scene]
    return firsts, neighbours[firsts]


def _needed_likeness(batch: Batch, firsts: np.ndarray, seconds: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """The likeness from which each pair is one scene. It is infinite for a pair that is not worth aligning."""
    distances = batch.distances[firsts, seconds]
    to_others = np.minimum(batch.distances[firsts], batch.distances[seconds])
    to_others[(scenes == scenes[firsts, None]) | (scenes == scenes[seconds, None])] = np.inf
    rank = min(_RIVAL_RANK, len(scenes)) - 1
    rivals = np.partition(to_others, rank, axis=1)[:, rank]

    needed = np.where(distances <= _WORTH_ALIGNING, _SAME_SCENE, np.inf)
    needed[np.isfinite(rivals) & (distances + DISTANCE_NOISE <= _STANDS_OUT * rivals)] = _SAME_SCENE_IF_IT_STANDS_OUT
    return needed


def _attach_strays(batch: Batch, scenes: np.ndarray) -> None:
    """An image that is left over beside a scene of frames is usually one of them, blurred or moved further."""
    sizes = np.bincount(scenes)[scenes]
    strays = np.flatnonzero(sizes <= _LARGEST_STRAY)
    frames = np.flatnonzero(sizes >= FEWEST_FRAMES)
    if not len(frames):
        return
    nearest = frames[batch.distances[np.ix_(strays, frames)].argmin(axis=1)]
    near = _are_near(batch, strays, nearest)
    strays = strays[near]
    nearest = nearest[near]
    same = batch.likeness(strays, nearest) >= _SAME_SCENE_FOR_A_STRAY
    for stray, frame in zip(strays[same].tolist(), nearest[same].tolist(), strict=True):
        if batch.scenes.size(stray) <= _LARGEST_STRAY:  # or the two images of a stray could join two scenes
            batch.link(stray, frame)


def _are_near(batch: Batch, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    strangers = np.minimum(batch.stranger_distances[firsts], batch.stranger_distances[seconds])
    # In a batch of one scene, even the strangers are frames of it.
    return np.asarray(batch.distances[firsts, seconds] <= np.maximum(_NEAR_AMONG_FRAMES * strangers, _WORTH_ALIGNING))
