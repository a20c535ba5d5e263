"""The phases of training, from the preset and the size of the data."""

from dataclasses import dataclass

from shardline.core.errors import bad_input
from shardline.core.settings.schema import Settings
from shardline.vision.tasks.task import Recipe, Task

SCRATCH_LEARNING_RATE = 2e-3
SGD_OVER_ADAM = 10  # the recipes' learning rates are Adam's
LEAST_BATCH_FOR_NORM = 8  # pretrained statistics beat those of a smaller batch
HEADS_SHARE = 0.4  # of `train.steps`, where fine-tuning follows


@dataclass(frozen=True)
class Phase:
    name: str
    steps: int
    batch_size: int  # on each replica
    learning_rate: float
    trains_backbone: bool = False
    trains_backbone_norm: bool = False


def plan_phases(task: Task, settings: Settings, images: int, pretrained: bool, replicas: int = 1) -> list[Phase]:
    train, mode = settings.train, settings.train.backbone
    if mode == "auto":
        mode = "train" if not pretrained else "frozen" if settings.preset == "fast" else "fine-tune"
    whole = task.fine_tuning if pretrained else task.fine_tuning._replace(learning_rate=SCRATCH_LEARNING_RATE)
    recipes = {"frozen": [task.heads], "fine-tune": [task.heads, whole], "train": [whole]}[mode]
    # A given rate is the first phase's; later phases keep their ratio to it.
    default_factor = SGD_OVER_ADAM if train.optimizer == "sgd" else 1
    rate_factor = train.learning_rate / recipes[0].learning_rate if train.learning_rate else default_factor
    if train.scale_with_replicas:
        rate_factor *= replicas if train.optimizer == "sgd" else replicas**0.5

    def batch_size(recipe: Recipe) -> int:
        size = train.batch_size or recipe.batch_size
        if train.scale_with_replicas:
            return size
        if size % replicas:
            raise bad_input("train.batch_size", f"{replicas} replicas cannot share {size} images", "Use a multiple.")
        return size // replicas

    def steps(recipe: Recipe) -> int:
        if not train.steps:
            batch = batch_size(recipe) * replicas
            return min(max(round(recipe.epochs * images / batch), recipe.steps[0]), recipe.steps[1])
        first = round(train.steps * HEADS_SHARE) if len(recipes) > 1 else train.steps
        return first if recipe is recipes[0] else train.steps - first

    return [
        Phase(
            name="heads" if recipe is task.heads else "fine-tuning" if pretrained else "from scratch",
            steps=steps(recipe),
            batch_size=batch_size(recipe),
            learning_rate=recipe.learning_rate * rate_factor,
            trains_backbone=recipe is whole,
            trains_backbone_norm=recipe is whole and (not pretrained or batch_size(recipe) >= LEAST_BATCH_FOR_NORM),
        )
        for recipe in recipes
        if steps(recipe)
    ]
