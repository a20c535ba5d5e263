"""The architectures: what sits on a backbone, and the recipe that trains it."""

from dataclasses import dataclass
from typing import NamedTuple


class PhaseRecipe(NamedTuple):
    """How long and how hard one phase of training runs."""

    batch_size: int
    learning_rate: float  # for Adam
    epochs: float
    least_steps: int
    most_steps: int


@dataclass(frozen=True)
class Recipe:
    revision: int  # part of the Trainer's key: raise it with any change that gives another model
    heads: PhaseRecipe  # on a frozen backbone
    fine_tuning: PhaseRecipe  # of everything, afterwards
    cached_views: int  # the most augmented views of an image whose features are cached


@dataclass(frozen=True)
class Architecture:
    network: str  # the class with its layers, loss and decoding. Named, since importing it loads TensorFlow
    recipe: Recipe


ARCHITECTURES = {
    "classifier": Architecture(
        network="shardline.vision.networks.classifier:Classifier",
        recipe=Recipe(
            revision=1,
            heads=PhaseRecipe(batch_size=64, learning_rate=5e-3, epochs=24, least_steps=300, most_steps=10_000),
            fine_tuning=PhaseRecipe(batch_size=32, learning_rate=5e-4, epochs=10, least_steps=200, most_steps=20_000),
            cached_views=4,
        ),
    ),
    "retinanet": Architecture(
        network="shardline.vision.networks.retinanet:RetinaNet",
        recipe=Recipe(
            revision=1,
            heads=PhaseRecipe(batch_size=8, learning_rate=1e-2, epochs=30, least_steps=400, most_steps=6000),
            fine_tuning=PhaseRecipe(batch_size=8, learning_rate=1e-3, epochs=30, least_steps=400, most_steps=20_000),
            cached_views=8,
        ),
    ),
}
