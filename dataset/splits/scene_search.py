"""Find the scenes of a data set.

Copies and near copies are always of one scene. Other images are compared only within their class, if they have one:
two classes before one wall do not give each other's label away.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.parallel.overlap import in_threads
from shardline.core.process import borrowed_environment
from shardline.core.progress import Progress
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.checks.thumbnails import greys_of
from shardline.dataset.checks.union_find import UnionFind
from shardline.dataset.splits import batching
from shardline.dataset.splits.batch import Batch, Link
from shardline.dataset.splits.groups import find_groups
from shardline.dataset.splits.look_links import link_by_look
from shardline.dataset.splits.name_links import link_by_name, numbered_runs, run_and_number
from shardline.dataset.splits.scenes import LONGEST_CHAIN_OF_COPIES, STRONGEST, WEAKEST, Scenes

with borrowed_environment(dict(os.environ)):  # the import sets variables
    from threadpoolctl import threadpool_limits


def find_scenes(
    examples: list[Example],
    thumbnails: Sequence[bytes],
    near_copies: NearCopies,
    group_by: str | None,
    findings: Findings,
    progress: Progress,
) -> Scenes:
    """The groups of `group_by` if it is set, and otherwise what the images and their names show."""
    if group_by:
        groups = find_groups(examples, group_by, findings)
        scenes = UnionFind(len(examples))
        scenes.join_equal(groups)
        # Only an exact copy joins two groups, since all videos of one room have frames that look alike.
        scenes.join_equal(example.md5 for example in examples)
        return Scenes(scenes.roots(), groups=groups)
    # Batches have a thread each. On matrices this small, BLAS's own threads would mostly wait for each other.
    with threadpool_limits(1, user_api="blas"):
        return _search(examples, thumbnails, near_copies.clusters(), progress)


def _search(examples: list[Example], thumbnails: Sequence[bytes], copies: list[int], progress: Progress) -> Scenes:
    """`copies` has, for each example, the position of the first among it and its near copies."""
    classes = defaultdict(list)
    for image, example in enumerate(examples):
        classes[example.instances.image_classes].append(image)
    by_name = []
    by_colour: list[list[int]] = []
    by_layout: list[list[int]] = []
    for images in _in_name_order(examples, classes.values()):
        if len(images) <= batching.BATCH_SIZE:
            by_name.append(images)
            continue
        for batch in batching.batches_in_order(images):
            if any(numbered_runs([examples[image].name for image in batch])):
                by_name.append(batch)
        # A scene that one of these cuts in two is usually whole in the other.
        by_colour += batching.batches_by_look(np.array(images), batching.colour_looks(images, thumbnails))
        by_layout += batching.batches_by_look(np.array(images), batching.layout_looks(images, thumbnails))

    progress.start("looking for scenes", sum(map(len, by_name + by_colour + by_layout)))
    scenes = UnionFind(len(examples))
    links = []

    def links_in(job: tuple[list[int], list[int], bool]) -> list[Link]:
        images, roots, has_runs = job
        batch = Batch(greys_of(thumbnails, images), roots)
        if has_runs:
            link_by_name(batch, [examples[image].name for image in images])
        link_by_look(batch)
        return [Link(strength, images[first], images[second]) for strength, first, second in batch.links]

    for batches in (by_name, by_colour, by_layout):
        # The scenes are taken before any thread starts, so that the result does not depend on their pace.
        jobs = [(images, list(map(scenes.root, images)), batches is by_name) for images in batches]
        for images, found in zip(batches, in_threads(links_in, jobs), strict=True):
            for link in found:
                scenes.join(link.first, link.second)
            links += found
            progress.advance(len(images))
    scenes.join_equal(copies)
    scenes.join_equal(example.md5 for example in examples)
    return Scenes(scenes.roots(), links + _links_of_copies(examples, copies))


def _in_name_order(examples: list[Example], groups: Iterable[list[int]]) -> list[list[int]]:
    """Each group's images are sorted, and the groups by their first."""

    def place(image: int) -> tuple[str, int, int]:
        return *run_and_number(examples[image].name), image

    return sorted((sorted(images, key=place) for images in groups), key=lambda images: place(images[0]))


def _links_of_copies(examples: list[Example], copies: list[int]) -> list[Link]:
    chains: dict[int, list[int]] = {}
    for image, first_copy in enumerate(copies):
        if first_copy != image:
            chains.setdefault(first_copy, [first_copy]).append(image)
    links = []
    for chain in _in_name_order(examples, chains.values()):
        strength = STRONGEST if len(chain) <= LONGEST_CHAIN_OF_COPIES else WEAKEST
        links += [Link(strength, first, second) for first, second in pairwise(chain)]
    return links
