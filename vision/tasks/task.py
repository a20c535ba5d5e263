"""The one interface behind which detection and classification differ."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.tasks.scores import Prediction, Resampler, Review, Scores

if TYPE_CHECKING:
    from shardline.vision.networks.network import Network


class Recipe(NamedTuple):
    """How long and how hard one phase of training runs."""

    batch_size: int
    learning_rate: float
    epochs: float
    steps: tuple[int, int]  # the least and the most


class Task(ABC):
    metric: str  # the headline figure, which the gate reads
    class_metric: str  # a class's share of it
    counted: str  # what a class's count counts
    heads: Recipe  # on a frozen backbone
    fine_tuning: Recipe  # of everything, afterwards
    cached_views: int  # the most augmented views of an image whose features are cached

    @abstractmethod
    def network(self, spec: NetworkSpec, precision: str = "float32") -> "Network":
        """A new network. This imports TensorFlow."""

    @abstractmethod
    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Scores: ...

    @abstractmethod
    def resampler(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Resampler:
        """Scores any resample of the images quickly. Classes outside `labels` do not count."""

    @abstractmethod
    def least_score(self, examples: Sequence[Example]) -> float:
        """The default of `gate.min_score`: clearly above what a model that learned nothing gets."""

    @abstractmethod
    def thresholds(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
    ) -> dict[int, float]:
        """For each class, the score below which `predict` keeps quiet."""

    @abstractmethod
    def review(
        self,
        examples: Sequence[Example],
        predictions: Sequence[Prediction],
        labels: LabelMap,
        thresholds: Mapping[int, float],
    ) -> Review: ...

    @abstractmethod
    def answers(
        self, prediction: Prediction, labels: LabelMap, thresholds: Mapping[int, float]
    ) -> list[dict[str, Any]]:
        """What `predict` reports for one image, best first: `label`, `id`, `score` and, for detectors, `box`."""
