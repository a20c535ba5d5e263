"""The network's input size, chosen from the data."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from shardline.core.data.dataset import Dataset, Example, Family, TaskName
from shardline.core.images import Size
from shardline.core.settings.schema import Settings
from shardline.models.backbones import BACKBONES
from shardline.models.tiling import Tiling
from shardline.tasks import TASKS

# Whole cells at every level of every backbone, so that one set of records serves them all.
SIZE_STEP = math.lcm(*(stride for backbone in BACKBONES.values() for stride in backbone.strides.values()))

# In input pixels; a cell of the finest feature map is 8. AP weighs all classes alike, so a rare small one counts too.
WANTED_SMALL_BOX = {"fast": 40, "accurate": 48}  # the tenth percentile of all boxes
WANTED_SMALLEST_CLASS = {"fast": 22, "accurate": 26}  # the median of the class with the smallest boxes
DETECTION_SIDES = {"fast": (256, 544), "accurate": (288, 640)}
CLASSIFICATION_SIDES = (128, 336)  # of the records. Only a transformer reads that much, and only where it pays
TRANSFORMERS = {name for name, backbone in BACKBONES.items() if len(backbone.strides) == 1}


class _UsualSides(NamedTuple):
    convolutional: int
    transformer: int  # whole patches of 14 pixels


_USUAL_SIDES = _UsualSides(224, 154)
_USUAL_SIDES_OF_ACCURATE = _UsualSides(288, 196)


@dataclass(frozen=True)
class Resize:
    """How an image is brought to the network's input."""

    size: Size
    keep_aspect: bool  # fit into the top left corner instead of stretching

    def of(self, height: int, width: int) -> Size:
        if not self.keep_aspect:
            return self.size
        scale = min(self.size[0] / height, self.size[1] / width)
        return max(1, round(height * scale)), max(1, round(width * scale))


def resize_for(task: TaskName, size: Size) -> Resize:
    return Resize(size, _RULES[TASKS[task].family].keep_aspect)


def choose_image_size(dataset: Dataset, settings: Settings) -> Size:
    """`model.image_size` if it is set. Detectors round it up to whole cells of the coarsest backbone level."""
    task = TASKS[dataset.task]
    rule = _RULES[task.family]
    height, width = settings.model.image_size or rule.choose(dataset.split_view("train"), settings.preset)
    size = round_up(height, rule.step), round_up(width, rule.step)
    name = settings.model.name
    if task.names_one_class and name and name not in TRANSFORMERS and not settings.model.image_size:
        return usual_input(size, name, settings.preset)  # no trial will ask for more
    return size


def usual_input(size: Size, model_name: str, preset: str) -> Size:
    """What a classifier reads of records of this size, unless more pixels are known to pay."""
    sides = _USUAL_SIDES_OF_ACCURATE if preset == "accurate" else _USUAL_SIDES
    side = sides.transformer if model_name in TRANSFORMERS else sides.convolutional
    return min(size, (side, side))


def box_sizes(examples: Sequence[Example], size: Size, tiling: Tiling | None = None) -> np.ndarray:
    """Height and width of every box, in pixels of the network's input."""
    resize = resize_for("detection", size)

    def extent(example: Example) -> tuple[float, float]:
        if tiling:
            return example.height * tiling.scale(size), example.width * tiling.scale(size)
        return resize.of(example.height, example.width)

    return _joined((example.instances.objects.sizes * extent(example) for example in examples), (np.float32, 2))


def box_classes(examples: Sequence[Example]) -> np.ndarray:
    """The class id of every box, in the order of `box_sizes`."""
    with_boxes = (example.instances.objects for example in examples if example.instances.boxes is not None)
    return _joined((objects.classes for objects in with_boxes), np.int64)


def _joined(arrays: Iterable[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    """Unlike `np.concatenate`, it never holds an array for each image."""
    return np.fromiter(chain.from_iterable(array.tolist() for array in arrays), dtype)


def wanted_zoom(sizes: np.ndarray, classes: np.ndarray, preset: str) -> float:
    """The factor that brings boxes of these sizes to what the preset wants."""
    sides = np.sqrt(sizes.prod(axis=1)).clip(min=1e-3)
    smallest_class = min(np.median(sides[classes == class_id]) for class_id in np.unique(classes))
    for_small_boxes = WANTED_SMALL_BOX[preset] / np.percentile(sides, 10)
    for_smallest_class = WANTED_SMALLEST_CLASS[preset] / smallest_class
    return float(max(for_small_boxes, for_smallest_class))


def side_within(wanted: float, limits: tuple[int, int]) -> int:
    """The input side nearest to `wanted` between the least and the most."""
    least, most = limits
    return min(max(round_up(wanted), least), most)


def round_up(side: float, step: int = SIZE_STEP) -> int:
    return math.ceil(side / step) * step


def _classifier_size(examples: Sequence[Example], preset: str) -> Size:
    usual_side = float(np.median([min(example.height, example.width) for example in examples]))
    side = side_within(usual_side, CLASSIFICATION_SIDES)
    return side, side


def _detector_size(examples: Sequence[Example], preset: str) -> Size:
    _, most = DETECTION_SIDES[preset]
    zoom = wanted_zoom(box_sizes(examples, (most, most)), box_classes(examples), preset)
    side = side_within(most * zoom, DETECTION_SIDES[preset])

    # The canvas is as narrow as nine images in ten allow: padding costs as much as pixels do.
    shapes = np.array([(example.height, example.width) for example in examples], np.float64)
    height, width = np.percentile(shapes / shapes.max(axis=1, keepdims=True), 90, axis=0)
    return round(side * height), round(side * width)


class _Rule(NamedTuple):
    choose: Callable[[Sequence[Example], str], Size]  # from the training images and the preset
    keep_aspect: bool
    step: int  # sides are rounded up to a multiple of this


_RULES: dict[Family, _Rule] = {
    "detection": _Rule(_detector_size, keep_aspect=True, step=SIZE_STEP),
    "classification": _Rule(_classifier_size, keep_aspect=False, step=1),
}
