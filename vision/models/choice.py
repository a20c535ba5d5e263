"""Which model trains where `model.name` is not set, and what it costs to serve."""

import math
from typing import NamedTuple

from shardline.core.data.dataset import TaskName
from shardline.vision.backbones import BACKBONES
from shardline.vision.models.catalog import find_model

TRANSFORMER = "dinov2-small"
RESNETS: dict[TaskName, str] = {"detection": "dense-resnet18", "classification": "resnet18"}
LEAST_SIDE_FOR_TRANSFORMER = 192  # the longer side, in pixels: twelve patches
MANY_CLASSES = 5
FEW_BOXES = 3


class Choice(NamedTuple):
    name: str
    reason: str  # for people


def choose_model(task: TaskName, image_size: tuple[int, int], tiled: bool, classes: int, most_boxes: int) -> Choice:
    """`most_boxes` is that of the most crowded image, and 0 for a classifier."""
    if max(image_size) < LEAST_SIDE_FOR_TRANSFORMER:
        return Choice(RESNETS[task], "the images are too small for a transformer's patches of 16 pixels")
    if tiled:
        return Choice(RESNETS[task], "every tile takes a pass, so the cheaper backbone matters")
    if classes >= MANY_CLASSES and 0 < most_boxes <= FEW_BOXES:
        reason = "many classes with about one object in each image often differ in shape, which its layers keep better"
        return Choice(RESNETS[task], reason)
    return Choice(TRANSFORMER, "the images are large enough for its patches, and its frozen features suit most objects")


def possible_choices(image_size: tuple[int, int] | None) -> list[str]:
    """One model for each set of weights that `choose_model` may ask for, before the data has been read."""
    names = [RESNETS["classification"]]
    if not image_size or max(image_size) >= LEAST_SIDE_FOR_TRANSFORMER:
        names.append(TRANSFORMER)
    return names


def serving_cost(name: str, task: TaskName, image_size: tuple[int, int], tiled: bool) -> str:
    model = find_model(name, task)
    gigaflops = BACKBONES[model.backbone].gigaflops * math.prod(image_size) / 224**2
    megabytes = 4 * model.million_parameters
    return (
        f"about {megabytes:.0f} MB, and {gigaflops:.1f} GFLOP in the backbone for each {'tile' if tiled else 'image'}"
    )
