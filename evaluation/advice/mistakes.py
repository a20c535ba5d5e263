"""Advice from what a model gets wrong on held-out images."""

import json
import math
import shlex

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.settings.schema import MAX_IMAGE_SIDE, MIN_TILE_SIDE
from shardline.core.text.display import counted, quoted
from shardline.evaluation.assessment import SplitAssessment
from shardline.models.backbones.detr import QUERIES
from shardline.models.sizing import SIZE_STEP, box_sizes, round_up
from shardline.models.spec import NetworkSpec
from shardline.store.manifests import Advice
from shardline.tasks.task import Task

SMALL_BOX = 16  # the root of its area, in pixels of the network's input
WANTED_BOX = 24
LEAST_SMALL_MISSES = 5
LEAST_SHARE_OF_MISSES = 0.25
LEAST_EXCESS_MISS_RATE = 0.15  # of small boxes over the others
MOST_ZOOM_WITHOUT_TILES = 2  # the work grows with its square either way, but the memory only without tiles

LEAST_CONFUSIONS = 4
LEAST_CONFUSED_SHARE = 0.1  # of the two classes' boxes or images

LEAST_SUSPECTS = 3
LEAST_SUSPECT_SHARE = 0.01
MOST_CONFIDENT_FAULTS = 0.5  # for each confident answer that is right; with more, the model is the likelier culprit

WIDEST_USEFUL_INTERVAL = 0.12
WANTED_INTERVAL = 0.1
LEAST_SCENES = 30


def nothing_to_score(task: Task) -> Advice:
    message = (
        f"The held-out images hold no {task.counted} that count, so there is no {task.metric}. "
        "`shardline check DATA` shows each split's classes."
    )
    return Advice(kind="few_eval_images", message=message)


def too_many_objects(split: SplitAssessment, spec: NetworkSpec) -> Advice | None:
    """Scoring counts every detection, but the model itself returns only so many."""
    limit = _most_objects(spec)
    box_counts = [len(example.scored_class_ids) for example in split.examples]
    beyond_limit = [count - limit for count in box_counts if count > limit]
    if not beyond_limit:
        return None
    message = (
        f"The model finds at most {limit:,} objects in an image, so it has to miss {counted(sum(beyond_limit), 'box')} "
        f"in {counted(len(beyond_limit), 'image')}. Train on data with such images, and with a `dense-` model from "
        "`shardline models`: its limit follows the data."
    )
    return Advice(kind="too_many_objects", message=message)


def _most_objects(spec: NetworkSpec) -> int:
    if spec.max_merged_detections:
        return spec.max_merged_detections
    if spec.architecture == "detr":
        return QUERIES
    return spec.max_detections


def small_objects(split: SplitAssessment, spec: NetworkSpec) -> Advice | None:
    sides = _scored_sides(split.examples, spec)
    missed_sides = sides[~split.review.is_found]
    small = np.count_nonzero(sides < SMALL_BOX)
    small_missed = np.count_nonzero(missed_sides < SMALL_BOX)
    if small_missed < max(LEAST_SMALL_MISSES, LEAST_SHARE_OF_MISSES * len(missed_sides)):
        return None
    # Where most boxes are small, the few others are no yardstick.
    other_miss_rate = 0 if 2 * small > len(sides) else (len(missed_sides) - small_missed) / (len(sides) - small)
    if small_missed / small < other_miss_rate + LEAST_EXCESS_MISS_RATE:
        return None

    zoom = WANTED_BOX / max(float(np.median(sides[sides < SMALL_BOX])), 1)
    evidence = f"It misses {small_missed:,} of the {small:,} boxes that are under {SMALL_BOX} pixels in its input"
    message = f"{evidence}. Show them larger: use `--set {_setting_that_enlarges(zoom, split.examples, spec)}`."
    return Advice(kind="small_objects", message=message)


def _scored_sides(examples: list[Example], spec: NetworkSpec) -> np.ndarray:
    """The root of the area of each box that counts."""
    counts = ~np.concatenate([example.instances.objects.ignored for example in examples])
    return np.sqrt(box_sizes(examples, spec.image_size, spec.tiling)[counts].prod(axis=1))


def _setting_that_enlarges(zoom: float, examples: list[Example], spec: NetworkSpec) -> str:
    height, width = spec.image_size
    if spec.tiling:
        scale = spec.tiling.scale(spec.image_size)
    else:
        scale = float(np.median([min(height / example.height, width / example.width) for example in examples]))
    has_detail_to_spare = scale < 1 / MOST_ZOOM_WITHOUT_TILES
    if has_detail_to_spare and (spec.tiling or zoom > MOST_ZOOM_WITHOUT_TILES):
        side = min(height, width) / (scale * zoom)
        return f"model.tiles={max(math.floor(side / SIZE_STEP) * SIZE_STEP, MIN_TILE_SIDE)}"
    zoom = min(zoom, MOST_ZOOM_WITHOUT_TILES, MAX_IMAGE_SIDE / max(height, width))
    return f"model.image_size={round_up(height * zoom)}x{round_up(width * zoom)}"


def confused_classes(split: SplitAssessment, task: Task) -> Advice | None:
    """About the pair of classes that are most often taken for each other."""
    review = split.review
    for positions, count in review.commonest_confusions:
        if review.nothing in positions:
            continue
        first, second = sorted(review.classes[position] for position in positions)
        total = sum(review.true_counts[position] for position in positions)
        if count >= max(LEAST_CONFUSIONS, LEAST_CONFUSED_SHARE * total):
            pair = f"{quoted(first)} and {quoted(second)}"
            merging = shlex.quote(f"data.classes={json.dumps({second: first}, ensure_ascii=False)}")
            message = (
                f"{pair} are taken for each other in {count:,} of their {total:,} {task.counted}. Look for mixed-up "
                "labels with `shardline audit DATA`, and add examples of both. If they are one thing, merge them "
                f"under another `--name` with `--set {merging}`."
            )
            return Advice(kind="confused_classes", message=message)
    return None


def suspect_labels(split: SplitAssessment) -> Advice | None:
    review = split.review
    is_confident = review.pairs["score"] >= review.confident_score
    images_of_faults = review.pairs["image"][is_confident & ~review.is_right]
    suspects = set(images_of_faults.tolist())
    if len(suspects) < max(LEAST_SUSPECTS, LEAST_SUSPECT_SHARE * split.images):
        return None
    if len(images_of_faults) > MOST_CONFIDENT_FAULTS * np.count_nonzero(is_confident & review.is_right):
        return None
    worst = next(image for image in review.mistakes if image in suspects)
    message = (
        f"On {len(suspects):,} of {counted(split.images, 'image')} the model is confident of an answer that the labels "
        f"contradict, as on {quoted(split.examples[worst].name)}. That is often a wrong or missing label: "
        "`shardline audit DATA` ranks the likeliest in the whole set."
    )
    return Advice(kind="suspect_labels", message=message)


def few_eval_images(split: SplitAssessment, task: Task) -> Advice | None:
    low, high = split.intervals[task.metric]
    if high - low <= WIDEST_USEFUL_INTERVAL and split.scenes >= LEAST_SCENES:
        return None
    sample = counted(split.images, "image")
    unit = "images"
    if split.scenes < split.images:
        sample += f" of {counted(split.scenes, 'scene')}"
        unit = "scenes"
    needed = max(split.scenes * ((high - low) / WANTED_INTERVAL) ** 2, LEAST_SCENES)
    message = (
        f"With {sample}, the {task.metric} could be anywhere from {low:.2f} to {high:.2f}. About "
        f"{math.ceil(needed / 10) * 10:,} {unit} would give it to within {WANTED_INTERVAL / 2:g}. Label more, or, "
        "where Shardline makes the split, raise `data.eval_share` under another `--name`."
    )
    return Advice(kind="few_eval_images", message=message)
