"""How much memory a training step takes, worked out without TensorFlow.

The figures were measured in float32 on a CPU and rounded down, so that what is refused could not have run.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from shardline.core.errors import bad_input
from shardline.core.parallel.resources import cpu_has_bfloat16, usable_memory
from shardline.models.backbones import BACKBONES
from shardline.models.sizing import SIZE_STEP
from shardline.models.spec import FINEST_LEVEL, NetworkSpec
from shardline.tasks import TASKS
from shardline.training.devices.gpu import gpu_memories, gpu_models

GB = 1_000_000_000
LEAST_ON_AN_ACCELERATOR = 8 * GB  # assumed where its memory is not known
COMFORTABLE_SHARE = 0.5  # of the memory. The rest is for cached images, the weights and what the estimate misses
LEAST_FORWARD_BATCH = 2  # images whose features are computed together

# Values that are alive at once, for each input pixel.
FEATURE_VALUES = 4  # of the batches on their way to the step
FROZEN_BACKBONE_VALUES = 35  # its widest layers
KEPT_PER_ACTIVATION = 2.5  # a learning backbone keeps each layer's output, before and after the nonlinearity
LEAST_LEARNING_SHARE = 1 / 3  # of its layers, where the early ones may stay frozen
# For each cell of the pyramid's finest level.
PYRAMID_VALUES = 1000
ANCHOR_VALUES = 150
VALUES_PER_CLASS_SCORE = 14


class Capacity(NamedTuple):
    """That of one replica."""

    kind: str = "cpu"
    bytes: float = math.inf
    bytes_per_value: int = 4
    is_known: bool = True

    @property
    def accelerated(self) -> bool:
        return self.kind != "cpu"


def cpu_precision() -> str:
    return "bfloat16" if cpu_has_bfloat16() else "float32"


def capacity_of(kind: str, precision: str) -> Capacity:
    bytes_per_value = 4 if precision == "float32" else 2
    if kind == "cpu":
        return Capacity(kind, usable_memory(), bytes_per_value)
    free = gpu_memories() if kind == "gpu" else []
    is_known = bool(free) and len(gpu_models()) == 1
    return Capacity(kind, min(free, default=LEAST_ON_AN_ACCELERATOR), bytes_per_value, is_known)


@dataclass(frozen=True)
class Workload:
    """One step on one replica."""

    spec: NetworkSpec
    batch_size: int
    trains_backbone: bool
    caches_features: bool = False
    trains_early_layers: bool = False  # of a backbone that can spare them

    def bytes(self, capacity: Capacity) -> float:
        pixels = math.prod(self.spec.image_size)
        top = self.batch_size * pixels * (FEATURE_VALUES + _pyramid_values(self.spec))
        return (top + self._backbone_values(pixels)) * capacity.bytes_per_value

    def fits_comfortably(self, capacity: Capacity) -> bool:
        return self.bytes(capacity) <= COMFORTABLE_SHARE * capacity.bytes

    def _backbone_values(self, pixels: int) -> float:
        family = BACKBONES[self.spec.backbone]
        attention = family.attention_values(pixels, self.trains_backbone)
        if self.trains_backbone:
            activations = family.million_activations * 1e6 * pixels / 224**2
            if family.has_early_variables:
                activations *= LEAST_LEARNING_SHARE
            values = self.batch_size * (KEPT_PER_ACTIVATION * activations + attention)
            return values / LEAST_LEARNING_SHARE if family.has_early_variables and self.trains_early_layers else values
        images = min(LEAST_FORWARD_BATCH, self.batch_size) if self.caches_features else self.batch_size
        return images * (FROZEN_BACKBONE_VALUES * pixels + attention)


def _pyramid_values(spec: NetworkSpec) -> float:
    """For each input pixel. Until the boxes have decided on the levels, the coarser choice is assumed."""
    if spec.pyramid is None:
        return 0
    class_values = VALUES_PER_CLASS_SCORE * len(spec.labels)
    if spec.anchors:
        level = spec.anchors.min_level
        per_cell = PYRAMID_VALUES + spec.anchors.per_cell * (ANCHOR_VALUES + class_values)
    else:
        level = spec.pyramid.levels[0] if spec.pyramid.levels else FINEST_LEVEL + 1
        per_cell = PYRAMID_VALUES + (VALUES_PER_CLASS_SCORE if spec.proposals else class_values)
    return per_cell / (1 << level) ** 2


def require_memory(workload: Workload, capacity: Capacity) -> None:
    """Refuse a step that cannot fit, with a size and a batch that would."""
    needed = workload.bytes(capacity)
    if needed <= capacity.bytes or not capacity.is_known:
        return
    spec = workload.spec
    height, width = spec.image_size
    room = f"{capacity.bytes / GB:,.1f} GB"
    limit = f"the GPU has {room} free" if capacity.accelerated else f"this process may use {room}"
    cause = (
        f"training {spec.name} at {height}×{width} in batches of {workload.batch_size} needs at least "
        f"{needed / GB:,.1f} GB of memory, and {limit}"
    )
    raise bad_input("model.image_size", cause, _fix(replace(workload, caches_features=False), capacity))


def _fix(workload: Workload, capacity: Capacity) -> str:
    options = []
    if size := _size_that_fits(workload, capacity):
        options.append(f"model.image_size={size[0]}x{size[1]}")
    batch_sizes = range(workload.batch_size - 1, 0, -1)
    fitting = (size for size in batch_sizes if replace(workload, batch_size=size).fits_comfortably(capacity))
    if batch_size := next(fitting, None):
        options.append(f"train.batch_size={batch_size}")
    fix = f"Set {' or '.join(options)}, or less." if options else "Choose a smaller model.name, or give it more memory."
    if TASKS[workload.spec.task].can_tile:
        fix += " For small objects in large images, model.tiles keeps the detail at a small input size."
    return fix


def _size_that_fits(workload: Workload, capacity: Capacity) -> tuple[int, int] | None:
    """The largest of about the same shape."""
    spec = workload.spec
    longer_side = max(spec.image_size)
    for side in range(longer_side // SIZE_STEP, 0, -1):
        height, width = (SIZE_STEP * math.ceil(side * length / longer_side) for length in spec.image_size)
        smaller = spec.model_copy(update={"image_size": (height, width)})
        if replace(workload, spec=smaller).fits_comfortably(capacity):
            return height, width
    return None
