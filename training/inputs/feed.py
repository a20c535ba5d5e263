"""What one phase trains on and is scored on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardline.training.batch import Batch


class BackboneWork(NamedTuple):
    """What the frozen backbone does beside the steps."""

    seconds: float = 0  # so far
    done: int = 0  # views
    missing: int = 0  # in the whole phase


class Feed(ABC):
    @abstractmethod
    def train(self) -> Iterator[Batch]: ...

    @abstractmethod
    def eval(self) -> Iterable[Batch]:
        """The eval images in their records' order. The last batch is filled up from the start, to keep its shape."""

    def complete(self, batch: Batch) -> Batch:
        """Inside the step, add to a training batch what is on the device already, or is computed there."""
        return batch

    def close(self) -> None:  # noqa: B027  # most feeds have nothing there
        """Stop its threads, and give back the device's memory, before the next phase."""

    @property
    def backbone_work(self) -> BackboneWork:
        return BackboneWork()

    @property
    def seconds_owed(self) -> float:
        """The time that is still to go into the backbone for the views that are in use."""
        return 0.0


@dataclass
class ImageFeed(Feed):
    train_batches: Iterable[Batch]
    eval_batches: Iterable[Batch]

    def train(self) -> Iterator[Batch]:
        return iter(self.train_batches)

    def eval(self) -> Iterable[Batch]:
        return self.eval_batches
