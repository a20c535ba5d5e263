"""Whether to cut the images into tiles, and into which, from `model.tiles` and the training boxes."""

from collections.abc import Sequence

import numpy as np

from shardline.core.data.dataset import Dataset, Example
from shardline.core.errors import bad_input
from shardline.core.images import Size
from shardline.core.settings.schema import Settings
from shardline.models.sizing import (
    DETECTION_SIDES,
    box_classes,
    box_sizes,
    choose_image_size,
    round_up,
    side_within,
    wanted_zoom,
)
from shardline.models.tiling import Tiling
from shardline.tasks import TASKS

TILE_INPUT_SIDES = {"fast": (224, 448), "accurate": (256, 640)}  # the least and the most

# Shorter sides of the small boxes, in input pixels. A cell of the finest feature map is 8.
TOO_SMALL = 12
LEAST_IN_A_TILE = 18
LEAST_BOXES_OF_A_CLASS = 10  # fewer may be slips of the mouse, and tiles multiply the cost of serving
LEAST_SHRINKING = 2  # images under so many times a tile's input have too little resolution to gain
OVERLAP_PERCENTILE = 98  # of the boxes' longer sides
OVERLAP_SHARES = (1 / 8, 1 / 3)  # of a tile's side: the least and the most
OVERLAP_STEP = 8


def choose_input(dataset: Dataset, settings: Settings) -> tuple[Size, Tiling | None]:
    """The network's input size, and the tiling if there is one."""
    side = _tile_side(dataset, settings)
    if side is None:
        return choose_image_size(dataset, settings), None
    train = dataset.split_view("train")
    tiling = _tiling(train, side)
    if settings.model.image_size:
        return choose_image_size(dataset, settings), tiling
    input_side = side_within(side * _wanted_scale(train, settings.preset), TILE_INPUT_SIDES[settings.preset])
    return (input_side, input_side), tiling


def describe_tiling(tiling: Tiling, size: Size, dataset: Dataset, settings: Settings) -> str:
    """What is cut and why, for people."""
    what = f"tiles of {tiling.side} px that overlap by {tiling.overlap} px, each scaled to {min(size)} px"
    if tiling.whole_image:
        what += ", and the whole image for large objects"
    if settings.model.tiles != "auto":
        return f"{what}, as model.tiles asks"
    _, largest = DETECTION_SIDES[settings.preset]
    train = dataset.split_view("train")
    small = _small_side(box_sizes(train, (largest, largest)), box_classes(train))
    why = f"in a whole image at {largest} px, the small boxes would be {small:.0f} px across"
    return f"{what}: {why} (model.tiles=off keeps images whole)"


def _tile_side(dataset: Dataset, settings: Settings) -> int | None:
    tiles = settings.model.tiles
    task = TASKS[dataset.task]
    if isinstance(tiles, int):
        if not task.can_tile:
            why = "a mask's parts could not be joined" if task.has_boxes else "this data's classes are of whole images"
            cause = f"tiles are for detection, and {why}"
            raise bad_input("model.tiles", cause, "Remove the setting, or raise model.image_size for more detail.")
        return tiles
    if tiles == "off" or settings.model.image_size or not task.can_tile:
        return None
    train = dataset.split_view("train")
    if not _needs_tiles(train, settings.preset):
        return None
    _, largest_tile = TILE_INPUT_SIDES[settings.preset]
    return round_up(largest_tile / min(_wanted_scale(train, settings.preset), 1))


def _needs_tiles(examples: Sequence[Example], preset: str) -> bool:
    """Whether boxes are too small at the largest input, and lie in images that have more detail to give."""
    _, largest = DETECTION_SIDES[preset]
    _, largest_tile = TILE_INPUT_SIDES[preset]
    sizes = box_sizes(examples, (largest, largest))
    if _small_side(sizes, box_classes(examples)) >= TOO_SMALL:
        return False
    box_counts = [len(example.instances.objects) for example in examples]
    image_sides = np.repeat([max(example.height, example.width) for example in examples], box_counts)
    around_small_boxes = image_sides[sizes.min(axis=1) < TOO_SMALL]
    return bool(np.median(around_small_boxes) >= LEAST_SHRINKING * largest_tile)


def _small_side(sizes: np.ndarray, classes: np.ndarray) -> float:
    """The shorter side that a quarter of all boxes stay under, or half of one class if that is less."""
    shorter = sizes.min(axis=1).clip(min=1e-3)
    sides = [np.percentile(shorter, 25)]
    for class_id, count in zip(*np.unique(classes, return_counts=True), strict=True):
        if count >= LEAST_BOXES_OF_A_CLASS:
            sides.append(np.median(shorter[classes == class_id]))
    return float(min(sides))


def _original_sizes(examples: Sequence[Example]) -> np.ndarray:
    """Height and width of every box, in pixels of its image."""
    return np.concatenate([example.instances.objects.sizes * (example.height, example.width) for example in examples])


def _wanted_scale(examples: Sequence[Example], preset: str) -> float:
    """The input pixels for each original pixel that the boxes call for."""
    sizes = _original_sizes(examples)
    classes = box_classes(examples)
    return max(wanted_zoom(sizes, classes, preset), LEAST_IN_A_TILE / _small_side(sizes, classes))


def _tiling(examples: Sequence[Example], side: int) -> Tiling:
    longer = _original_sizes(examples).max(axis=1)
    least, most = OVERLAP_SHARES
    wanted = round_up(float(np.percentile(longer, OVERLAP_PERCENTILE)), OVERLAP_STEP)
    overlap = round(min(max(wanted, least * side), most * side))
    # Up to half a tile, some tile shows most of a box, and its parts can be joined.
    return Tiling(side=side, overlap=overlap, whole_image=bool(longer.max() > side / 2))
