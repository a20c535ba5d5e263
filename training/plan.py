"""The phases of training, from the recipe, the settings, the size of the data and the hardware."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from shardline.core.errors import bad_input
from shardline.core.settings.schema import Settings, TrainSettings
from shardline.models.architectures import ARCHITECTURES, PhaseRecipe, Recipe
from shardline.models.backbones import BACKBONES
from shardline.models.spec import NetworkSpec
from shardline.training.devices.memory import Capacity, Workload

SCRATCH_LEARNING_RATE = 2e-3
SGD_OVER_ADAM = 10  # the recipes' learning rates are Adam's
LEAST_BATCH_FOR_NORM = 8  # pretrained statistics beat those of a smaller batch
LEAST_BATCH = 2  # to which a lack of memory lowers a recipe's
HEADS_SHARE = 0.4  # of `train.steps`, `train.epochs` and `train.max_minutes`, where fine-tuning follows
LEAST_EPOCHS_OF_HEADS = 6  # however large the data, unless the recipe itself asks for fewer
LEAST_EPOCHS_OF_WHOLE = 12
LARGE_CPU = Capacity()


class BatchGrowth(NamedTuple):
    """A long schedule doubles its batch. It keeps thousands of steps, so the recipe's learning rate stays right."""

    most: int  # times the recipe's batch
    least_steps: float  # that have to remain, as a share of the recipe's `max_steps`


GROWTH_ON_CPU = BatchGrowth(most=4, least_steps=1)  # it only averages out noise and spares updates
GROWTH_ON_ACCELERATOR = BatchGrowth(most=16, least_steps=0.25)  # a small batch leaves the device idle


@dataclass(frozen=True)
class Phase:
    name: str
    steps: int
    batch_size: int  # on each replica
    learning_rate: float
    trains_backbone: bool = False
    trains_backbone_norm: bool = False
    trains_early_layers: bool = True  # of a backbone that it trains
    backbone_rate: float = 1.0  # as a share of `learning_rate`


def plan_phases(
    spec: NetworkSpec,
    settings: Settings,
    images: int,
    pretrained: bool,
    replicas: int = 1,
    heads_trained: bool = False,
    capacity: Capacity = LARGE_CPU,
) -> list[Phase]:
    """With `heads_trained`, the network comes from a run that has done the first phase."""
    train = settings.train
    recipe = ARCHITECTURES[spec.architecture].recipe
    parts = _phase_recipes(recipe, settings, pretrained)
    stays_frozen = recipe.keeps_backbone_frozen and pretrained and train.backbone == "auto"
    family = BACKBONES[spec.backbone]
    spares_early_layers = family.has_early_variables and pretrained and train.backbone == "auto"
    spares_early_layers &= not capacity.accelerated
    rate_factor = _rate_factor(train, next(iter(parts.values())), replicas)
    if heads_trained and len(parts) > 1:
        del parts["heads"]
    shares = [1.0] if len(parts) == 1 else [HEADS_SHARE, 1 - HEADS_SHARE]
    phases = []
    for number, (name, part) in enumerate(parts.items()):
        trains_backbone = name != "heads" and not stays_frozen
        trains_early_layers = not (trains_backbone and spares_early_layers)
        if _batch_may_grow(train) and part.epochs * images < part.least_steps * part.batch_size * replicas:
            part = part._replace(batch_size=part.small_data_batch or part.batch_size)
        batch_size = _batch_size(train, part, replicas)
        workload = Workload(spec, batch_size, trains_backbone, trains_early_layers=trains_early_layers)
        if capacity.accelerated and train.scale_with_replicas and not train.batch_size:
            workload = _halved_to_fit(workload, capacity)
            batch_size = workload.batch_size
        if train.steps:
            steps = round(train.steps * shares[number])
        elif train.epochs:
            steps = math.ceil(train.epochs * shares[number] * images / (batch_size * replicas))
        else:
            steps = _steps(name, part, images, batch_size * replicas)
        if _batch_may_grow(train):
            factor = _batch_factor(steps, part, workload, capacity)
            batch_size *= factor
            steps = math.ceil(steps / factor)
        is_fragile = family.diverges_with_frozen_norm or settings.preset == "small"  # as any is at a student's rate
        keeps_statistics = pretrained and batch_size < LEAST_BATCH_FOR_NORM and not is_fragile
        phase = Phase(
            name=name,
            steps=steps,
            batch_size=batch_size,
            learning_rate=part.learning_rate * rate_factor,
            trains_backbone=trains_backbone,
            trains_backbone_norm=trains_backbone and not keeps_statistics,
            trains_early_layers=trains_early_layers,
            backbone_rate=(part.backbone_rate or family.fine_tuning_rate) if pretrained else 1.0,
        )
        if phase.steps:
            phases.append(phase)
    return phases


def ends_in_seconds(settings: TrainSettings, phases: int) -> list[float]:
    """The training time by which each phase has to end."""
    limit = 60 * (settings.max_minutes or math.inf)
    return [limit] if phases == 1 else [HEADS_SHARE * limit, limit]


def is_end_to_end(settings: Settings, hardware: str) -> bool:
    """Whether all layers get a long schedule from the first step, which a CPU would take hours over."""
    return settings.preset != "fast" and settings.train.backbone == "auto" and hardware != "cpu"


def backbone_mode(settings: Settings, pretrained: bool) -> str:
    """`train.backbone`, with `auto` resolved."""
    if settings.train.backbone != "auto":
        return settings.train.backbone
    if not pretrained or settings.preset == "small":
        return "train"
    return "frozen" if settings.preset == "fast" else "fine-tune"


def _phase_recipes(recipe: Recipe, settings: Settings, pretrained: bool) -> dict[str, PhaseRecipe]:
    """In order, by the phase's name."""
    mode = backbone_mode(settings, pretrained)
    parts = {}
    if mode != "train" and recipe.heads:
        parts["heads"] = recipe.heads
    if mode == "frozen":
        return parts
    if pretrained:
        parts["fine-tuning"] = recipe.fine_tuning
    else:
        parts["from scratch"] = recipe.fine_tuning._replace(learning_rate=SCRATCH_LEARNING_RATE)
    return parts


def _rate_factor(train: TrainSettings, first: PhaseRecipe, replicas: int) -> float:
    """A given rate is the first phase's; later phases keep their ratio to it."""
    factor: float = SGD_OVER_ADAM if train.optimizer == "sgd" else 1
    if train.learning_rate:
        factor = train.learning_rate / first.learning_rate
    if train.scale_with_replicas:
        factor *= replicas if train.optimizer == "sgd" else replicas**0.5
    return factor


def _batch_size(train: TrainSettings, part: PhaseRecipe, replicas: int) -> int:
    size = train.batch_size or part.batch_size
    if train.scale_with_replicas:
        return size
    if size % replicas:
        raise bad_input("train.batch_size", f"{replicas} replicas cannot share {size} images", "Use a multiple.")
    return size // replicas


def _steps(name: str, part: PhaseRecipe, images: int, global_batch_size: int) -> int:
    """The recipe's epochs, or fewer where those would take more than `max_steps`, but always several."""
    steps = round(part.epochs * images / global_batch_size)
    least_epochs = min(part.epochs, LEAST_EPOCHS_OF_HEADS if name == "heads" else LEAST_EPOCHS_OF_WHOLE)
    for_least_epochs = round(least_epochs * images / global_batch_size)
    return max(min(steps, part.max_steps), for_least_epochs, part.least_steps)


def _halved_to_fit(workload: Workload, capacity: Capacity) -> Workload:
    """The recipes' batches suit a large card."""
    while workload.batch_size > LEAST_BATCH and not workload.fits_comfortably(capacity):
        workload = replace(workload, batch_size=workload.batch_size // 2)
    return workload


def _batch_may_grow(train: TrainSettings) -> bool:
    """Under a time limit, it is not known how many steps there will be."""
    return train.scale_with_replicas and not (train.batch_size or train.steps or train.max_minutes)


def _batch_factor(steps: int, part: PhaseRecipe, workload: Workload, capacity: Capacity) -> int:
    growth = GROWTH_ON_ACCELERATOR if capacity.accelerated else GROWTH_ON_CPU
    factor = 1
    while factor < growth.most and steps / (2 * factor) >= growth.least_steps * part.max_steps:
        if not replace(workload, batch_size=2 * factor * workload.batch_size).fits_comfortably(capacity):
            break
        factor *= 2
    return factor
