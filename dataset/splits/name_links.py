"""Link the images of a batch that follow each other in a run of numbered files.

Photos are numbered too, so a name never decides alone: neighbours must also be far more alike than other images are.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from shardline.dataset.checks.data_warnings import FRAME_PATTERNS
from shardline.dataset.splits.batch import DISTANCE_NOISE, Batch

# The last number of a name, before any suffix. Roboflow's exports add a hash there.
_NUMBERED = re.compile(r"(.*?)(?<!\d)(\d{1,30})([^\d/]*?)(?:\.rf\.[0-9a-f]+)?(?:\.\w+)?", re.DOTALL)
_SHORTEST_RUN = 5
_REACH = 4  # the steps on either side that say what is usual at a place in the run

# A step is the distance from one file to the next. These are shares of the distance to a stranger.
_USUAL_STEP_IN_A_VIDEO = 0.4
_USUAL_STEP_IN_A_STILL_SCENE = 0.15
_LONGEST_STEP_IN_A_VIDEO = 0.6
_CUT_FACTOR = 2.5  # a step of this many usual ones is a cut
_DETOUR_FACTOR = 1.5  # in a video, the next frame is not much further away than the nearest image of all


def run_and_number(name: str) -> tuple[str, int]:
    """A name's place among numbered files. Names that differ only in their last number are of one run."""
    match = _NUMBERED.fullmatch(name)
    if not match:
        return name, 0
    return f"{match[1]}#{match[3]}", int(match[2])


def link_by_name(batch: Batch, names: Sequence[str]) -> None:
    """`names` are those of the batch's images, which are sorted by `run_and_number`."""
    for run in numbered_runs(names):
        firsts = np.array(run[:-1])
        steps = batch.distances[firsts, firsts + 1]
        strangers = np.minimum(batch.stranger_distances[firsts], batch.stranger_distances[firsts + 1])
        is_continuous = np.median(steps) <= _LONGEST_STEP_IN_A_VIDEO * np.median(strangers)
        if is_continuous and _names_a_video(names[run[0]]):
            linked = firsts
        else:
            linked = firsts[_within_a_take(batch, firsts, steps, strangers)]
        for first in linked.tolist():
            batch.link(first, first + 1)


def numbered_runs(names: Sequence[str]) -> Iterator[list[int]]:
    """The positions of each run that is long enough to judge."""
    for _, positions in groupby(range(len(names)), key=lambda position: run_and_number(names[position])[0]):
        run = list(positions)
        if len(run) >= _SHORTEST_RUN:
            yield run


def _names_a_video(name: str) -> bool:
    return any(re.search(pattern, posixpath.basename(name)) for pattern in FRAME_PATTERNS)


def _within_a_take(batch: Batch, firsts: np.ndarray, steps: np.ndarray, strangers: np.ndarray) -> np.ndarray:
    """Which steps lie in a stretch that is like a video, and are no cut."""
    nearest = np.partition(batch.distances[firsts], 1, axis=1)[:, 1]  # the least is that to the image itself
    usual_steps = _running_median(steps)
    is_near = usual_steps + DISTANCE_NOISE <= _USUAL_STEP_IN_A_VIDEO * strangers
    is_direct = usual_steps <= _DETOUR_FACTOR * _running_median(nearest) + DISTANCE_NOISE
    is_still = usual_steps <= _USUAL_STEP_IN_A_STILL_SCENE * strangers  # its frames are alike in any order
    is_cut = steps > np.minimum(_CUT_FACTOR * usual_steps + DISTANCE_NOISE, _LONGEST_STEP_IN_A_VIDEO * strangers)
    return np.asarray(is_near & (is_direct | is_still) & ~is_cut)


def _running_median(values: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, _REACH, "symmetric"), 2 * _REACH + 1)
    return np.asarray(np.median(windows, axis=1))
