"""The architectures: what sits on a backbone, and the recipe that trains it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple


class PhaseRecipe(NamedTuple):
    """How long and how hard one phase of training runs."""

    batch_size: int
    learning_rate: float  # for Adam
    epochs: float
    least_steps: int
    max_steps: int  # past these, more data means fewer epochs and then larger batches: see training/plan.py
    backbone_rate: float | None = None  # as a share of `learning_rate`; by default the backbone's own
    small_data_batch: int | None = None  # where the epochs make fewer than `least_steps`: more steps for the same work


@dataclass(frozen=True)
class Recipe:
    revision: int  # part of the Trainer's key: raise it with any change that gives another model
    heads: PhaseRecipe | None  # on a frozen backbone. Without this phase, everything learns from the first step
    fine_tuning: PhaseRecipe  # of everything, afterwards
    cached_views: int  # the most augmented views of an image whose features are cached
    gigaflops_for_views: float = math.inf  # for each image of 224×224: a costlier backbone gets fewer views
    weight_decay: float = 0  # per unit of Adam's learning rate
    ema_window: float = 0  # the exported weights are a running average over about this share of a phase
    selects_by: str | None = None  # the figure that picks the best checkpoint; by default the task's own rank
    dropout: float = 0.2  # of the channels of a wide feature map, in a dense detector
    mosaic: float = 0  # the defaults of these three `augment` settings
    colour: float = 0
    zoom: float = 0.2
    keeps_backbone_frozen: bool = False  # also in the second phase, unless `train.backbone` says otherwise


@dataclass(frozen=True)
class Architecture:
    network: str  # the class with its layers and decoding. Named, since importing it loads TensorFlow
    recipe: Recipe
    has_anchors: bool = False
    has_proposals: bool = False


WIDE = "wide-dense"
ARCHITECTURES = {
    "classifier": Architecture(
        network="shardline.models.networks.classifier:Classifier",
        recipe=Recipe(
            revision=2,
            heads=PhaseRecipe(batch_size=64, learning_rate=5e-3, epochs=24, least_steps=300, max_steps=10_000),
            fine_tuning=PhaseRecipe(batch_size=32, learning_rate=5e-4, epochs=10, least_steps=200, max_steps=20_000),
            cached_views=4,
        ),
    ),
    "retinanet": Architecture(
        network="shardline.models.networks.retinanet:RetinaNet",
        recipe=Recipe(
            revision=1,
            heads=PhaseRecipe(batch_size=8, learning_rate=1e-2, epochs=30, least_steps=400, max_steps=6000),
            fine_tuning=PhaseRecipe(batch_size=8, learning_rate=1e-3, epochs=30, least_steps=400, max_steps=20_000),
            cached_views=8,
        ),
        has_anchors=True,
    ),
    "token-classifier": Architecture(
        network="shardline.models.networks.classifier:TokenClassifier",
        recipe=Recipe(
            revision=4,
            heads=PhaseRecipe(batch_size=64, learning_rate=4e-3, epochs=16, least_steps=450, max_steps=10_000),
            fine_tuning=PhaseRecipe(batch_size=16, learning_rate=4e-4, epochs=4, least_steps=150, max_steps=20_000),
            cached_views=1,
            weight_decay=0.1,
            ema_window=0.1,
            colour=0.2,
        ),
    ),
    "detr": Architecture(
        network="shardline.models.networks.detr:Detr",
        recipe=Recipe(
            revision=1,
            heads=PhaseRecipe(batch_size=16, learning_rate=2e-3, epochs=20, least_steps=200, max_steps=6000),
            fine_tuning=PhaseRecipe(batch_size=4, learning_rate=2e-4, epochs=6, least_steps=200, max_steps=20_000),
            cached_views=1,
            weight_decay=0.1,
            ema_window=0.08,
            selects_by="AP",
            colour=0.2,
        ),
    ),
    "dense": Architecture(
        network="shardline.models.networks.dense.detector:DenseDetector",
        recipe=Recipe(
            revision=2,
            heads=PhaseRecipe(batch_size=8, learning_rate=1e-2, epochs=18, least_steps=300, max_steps=6000),
            fine_tuning=PhaseRecipe(batch_size=8, learning_rate=1e-3, epochs=12, least_steps=200, max_steps=20_000),
            cached_views=6,
            gigaflops_for_views=24,
            weight_decay=0.1,
            ema_window=0.08,
            selects_by="AP",
            mosaic=0.5,
            colour=0.2,
        ),
    ),
    # A transformer's features cost so much that a larger top and more, smaller steps add little to a run.
    "token-dense": Architecture(
        network="shardline.models.networks.dense.detector:DenseDetector",
        recipe=Recipe(
            revision=2,
            heads=PhaseRecipe(
                batch_size=8, learning_rate=1.2e-2, epochs=16, least_steps=600, max_steps=6000, small_data_batch=4
            ),
            # A higher rate unsettles the trained heads, and the dip then passes for a score that has levelled off.
            fine_tuning=PhaseRecipe(
                batch_size=4, learning_rate=1e-3, epochs=12, least_steps=400, max_steps=20_000, backbone_rate=0.04
            ),
            cached_views=6,
            gigaflops_for_views=24,
            weight_decay=0.1,
            ema_window=0.08,
            selects_by="AP",
            dropout=0.4,
            mosaic=0.5,
            colour=0.2,
        ),
    ),
    WIDE: Architecture(
        network="shardline.models.networks.dense.detector:DenseDetector",
        recipe=Recipe(
            revision=1,
            heads=None,
            fine_tuning=PhaseRecipe(
                batch_size=16, learning_rate=6e-3, epochs=36, least_steps=800, max_steps=20_000, backbone_rate=0.02
            ),
            cached_views=0,
            weight_decay=0.1,
            ema_window=0.08,
            selects_by="AP",
            dropout=0.1,
            mosaic=0.6,
            colour=0.4,
            zoom=0.5,
        ),
    ),
    "two-stage": Architecture(
        network="shardline.models.networks.dense.two_stage:TwoStageDetector",
        recipe=Recipe(
            revision=2,
            heads=PhaseRecipe(batch_size=8, learning_rate=1e-2, epochs=14, least_steps=400, max_steps=6000),
            fine_tuning=PhaseRecipe(batch_size=8, learning_rate=7e-3, epochs=50, least_steps=1600, max_steps=20_000),
            cached_views=6,
            gigaflops_for_views=8,
            weight_decay=0.1,
            ema_window=0.08,
            selects_by="AP",
            colour=0.2,
            keeps_backbone_frozen=True,  # its classifier is what has more to learn
        ),
        has_proposals=True,
    ),
}


# What `accurate` makes of an architecture on an accelerator.
LONG = {"token-dense": WIDE, "token-classifier": "long-token-classifier"}
ARCHITECTURES["long-token-classifier"] = replace(
    ARCHITECTURES["token-classifier"],
    recipe=replace(
        ARCHITECTURES["token-classifier"].recipe,
        fine_tuning=PhaseRecipe(batch_size=32, learning_rate=1e-3, epochs=20, least_steps=600, max_steps=20_000),
        zoom=0.3,
    ),
)


def _student(network: str, like: str, phase: PhaseRecipe) -> Architecture:
    recipe = replace(ARCHITECTURES[like].recipe, heads=None, fine_tuning=phase._replace(backbone_rate=0.15))
    return Architecture(f"shardline.models.networks.student:{network}", recipe)


# What the preset `small` makes of an architecture: on a CPU, and on an accelerator, which affords a long schedule.
STUDENTS = {
    "classifier": ("student-classifier", "long-student-classifier"),
    "dense": ("student-detector", "long-student-detector"),
}
ARCHITECTURES |= {
    "student-classifier": _student(
        "StudentClassifier",
        "token-classifier",
        PhaseRecipe(batch_size=16, learning_rate=4e-3, epochs=6, least_steps=500, max_steps=20_000),
    ),
    "long-student-classifier": _student(
        "StudentClassifier",
        "token-classifier",
        PhaseRecipe(batch_size=32, learning_rate=4e-3, epochs=30, least_steps=1500, max_steps=20_000),
    ),
    "student-detector": _student(
        "StudentDetector",
        "dense",
        PhaseRecipe(batch_size=8, learning_rate=8e-3, epochs=40, least_steps=1000, max_steps=20_000),
    ),
    "long-student-detector": _student(
        "StudentDetector",
        WIDE,
        PhaseRecipe(batch_size=16, learning_rate=8e-3, epochs=80, least_steps=2000, max_steps=20_000),
    ),
}


def trained_as(architecture: str, has_teacher: bool, end_to_end: bool) -> str:
    """What a run makes of a model's architecture. `end_to_end`: it can afford all layers a long schedule."""
    if has_teacher:
        return STUDENTS[architecture][end_to_end]
    return LONG.get(architecture, architecture) if end_to_end else architecture
