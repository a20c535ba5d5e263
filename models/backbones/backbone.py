"""What every backbone family provides. One entry of a family makes a backbone a classifier, and its `detectors`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    from shardline.models.runtime import keras, tf

Assignments = Iterable[tuple["tf.Variable", "np.ndarray"]]


class PixelScaling(NamedTuple):
    """For each of red, green and blue, in 0–255."""

    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


IMAGENET_SCALING = PixelScaling(mean=(123.675, 116.28, 103.53), deviation=(58.395, 57.12, 57.375))
UNIT_SCALING = PixelScaling(mean=(127.5, 127.5, 127.5), deviation=(127.5, 127.5, 127.5))


class BuiltBackbone(NamedTuple):
    model: "keras.Model"  # from scaled pixels to a feature map for each level
    whole: "keras.Model"  # the network that it was cut from, which is what weight files describe
    early_variables: Sequence["tf.Variable"] = ()  # those that `accurate` leaves as they were pretrained, on a CPU


@dataclass(frozen=True, kw_only=True)
class Backbone(ABC):
    strides: ClassVar[dict[str, int]] = {"3": 8, "4": 16, "5": 32}  # by level. Channels are read off the built model
    file_suffix: ClassVar[str]
    file_description: ClassVar[str]  # for people
    classifies: ClassVar[bool] = True  # False for one that only a detector can sit on
    has_outliers: ClassVar[bool] = False  # activations so uneven that no fixed 8-bit range can hold them
    has_early_variables: ClassVar[bool] = False  # whether `build` names any
    diverges_with_frozen_norm: ClassVar[bool] = False  # when it learns while its batch norms keep their statistics
    fine_tuning_rate: ClassVar[float] = 1.0  # its learning rate, as a share of that of the layers above it

    million_parameters: float
    million_only_for_classifying: float = 0  # those of a last layer that detectors leave out
    gigaflops: float  # for an image of 224×224, roughly
    million_activations: float  # the outputs of all its convolutions and dense layers, for such an image
    detectors: Mapping[str, str] = field(default_factory=dict)  # `model.name` to one of the catalogue's `HEADS`
    weights: str  # a Hugging Face repository, or the address of a file
    revision: str | None = None  # the commit of that repository
    scaling: PixelScaling = IMAGENET_SCALING
    reads_garden_checkpoints: bool = False
    replaces: str | None = None  # an unlisted backbone whose name it has taken, and which builds what was made for that

    def attention_values(self, pixels: int, learns: bool) -> float:
        """The attention weights that one image of so many pixels has in memory at once."""
        return 0

    def gigaflops_at(self, image_size: tuple[int, int], for_detection: bool) -> float:
        height, width = image_size
        return self.gigaflops * height * width / 224**2

    def rates_by_depth(self, built: BuiltBackbone) -> list[tuple["tf.Variable", float]]:
        """Pretrained variables that learn at a share of the last layer's rate. A later pair overrides an earlier."""
        return []

    @abstractmethod
    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        """With random weights. `garden_layout` asks for the layers that Model Garden's checkpoints describe."""

    @abstractmethod
    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        """Each variable that the file has a value for, with that value."""
