"""Which model trains where `model.name` is not set, and what it costs to serve."""

from typing import NamedTuple

from shardline.core.data.dataset import Family, TaskName
from shardline.models.backbones import BACKBONES
from shardline.models.catalog import find_model, models_for
from shardline.tasks import TASKS

TRANSFORMER = "dinov2-small"
RESNETS: dict[Family, str] = {"detection": "dense-resnet18", "classification": "resnet18"}
LEAST_SIDE_FOR_TRANSFORMER = 192  # the longer side, in pixels: twelve patches
TWO_STAGE = "two-stage-resnet18"
MOST_BOXES_FOR_TWO_STAGES = 10  # in an image; each takes a pass of the second stage
LEAST_LEAD = 0.02  # in trial accuracy, by which a ResNet has to win
GOOD_ENOUGH = 0.96  # a trial accuracy past which the other backbone, or more pixels, have nothing to add
# More pixels take up to five times the work. They have to gain this much, or mend this share of the trial's errors.
LEAST_GAIN_OF_PIXELS = 0.05
LEAST_MENDED_BY_PIXELS = 0.4


class Choice(NamedTuple):
    name: str
    reason: str  # for people
    challenger: str | None = None  # takes its place if it wins a short trial


def choose_model(task: TaskName, image_size: tuple[int, int], tiled: bool, classes: int, most_boxes: int) -> Choice:
    """`most_boxes` is that of the most crowded image, and 0 for a classifier."""
    resnet = RESNETS[TASKS[task].family]
    if max(image_size) < LEAST_SIDE_FOR_TRANSFORMER:
        return Choice(resnet, "the images are too small for a transformer's patches of 16 pixels")
    if tiled:
        return Choice(resnet, "every tile takes a pass, so the cheaper backbone matters")
    reason = "the images are large enough for its patches, and its frozen features suit most objects"
    challenger = TWO_STAGE if most_boxes else resnet
    if classes < 2 or most_boxes > MOST_BOXES_FOR_TWO_STAGES or challenger not in models_for(task):
        return Choice(TRANSFORMER, reason)
    return Choice(TRANSFORMER, reason, challenger)


def after_trial(choice: Choice, transformer_accuracy: float, resnet_accuracy: float) -> Choice:
    """The transformer knows more about what things are. Where a ResNet does better, classes differ in shape."""
    assert choice.challenger
    figures = f"{transformer_accuracy:.0%} of held-out samples, and ResNet-18's {resnet_accuracy:.0%}"
    if choice.challenger == TWO_STAGE and transformer_accuracy >= GOOD_ENOUGH:
        winner, reason = choice.name, "it tells the classes apart well enough, and its boxes are tighter"
    elif resnet_accuracy >= GOOD_ENOUGH:
        winner, reason = choice.challenger, "it tells the classes apart well enough, and costs less"
    elif resnet_accuracy >= transformer_accuracy + LEAST_LEAD:
        winner, reason = choice.challenger, "it tells the classes apart better"
    elif transformer_accuracy >= resnet_accuracy + LEAST_LEAD:
        winner, reason = choice.name, "it tells the classes apart better"
    else:
        winner, reason = choice.name, "it suits most objects, and ResNet-18 was not clearly better"
    return Choice(winner, f"{reason}; in a short trial, DINOv2's features named {figures}")


def more_pixels_pay(accuracy: float, with_more: float) -> bool:
    return with_more - accuracy >= min(LEAST_GAIN_OF_PIXELS, LEAST_MENDED_BY_PIXELS * (1 - accuracy))


def possible_choices(image_size: tuple[int, int] | None) -> list[str]:
    """One model for each set of weights that `choose_model` may ask for, before the data has been read."""
    names = [RESNETS["classification"]]
    if not image_size or max(image_size) >= LEAST_SIDE_FOR_TRANSFORMER:
        names.append(TRANSFORMER)
    return names


def serving_cost(name: str, task: TaskName, image_size: tuple[int, int], tiled: bool) -> str:
    model = find_model(name, task)
    gigaflops = BACKBONES[model.backbone].gigaflops_at(image_size, for_detection=TASKS[task].has_boxes)
    megabytes = 4 * model.million_parameters
    return (
        f"about {megabytes:.0f} MB, and {gigaflops:.1f} GFLOP in the backbone for each {'tile' if tiled else 'image'}"
    )
