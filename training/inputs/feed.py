"""What one phase trains on and is scored on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shardline.training.batch import Batch


class Feed(ABC):
    @abstractmethod
    def train(self) -> Iterator[Batch]: ...

    @abstractmethod
    def eval(self) -> Iterable[Batch]:
        """The eval images in their records' order. The last batch is filled up from the start, to keep its shape."""

    @property
    def seconds_on_features(self) -> float:
        """The time that has gone into the frozen backbone outside the steps."""
        return 0.0

    @property
    def seconds_owed(self) -> float:
        """The time that is still to go into it."""
        return 0.0


@dataclass
class ImageFeed(Feed):
    train_batches: Iterable[Batch]
    eval_batches: Iterable[Batch]

    def train(self) -> Iterator[Batch]:
        return iter(self.train_batches)

    def eval(self) -> Iterable[Batch]:
        return self.eval_batches
