"""Score the network on the eval split while it trains."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.parallel.overlap import two_at_a_time
from shardline.models.networks.network import Network, Tensors
from shardline.tasks import TASKS
from shardline.training.batch import Batch
from shardline.training.inputs.feed import Feed

LEAST_IMAGES = 24  # however short the time


class Score(NamedTuple):
    rank: float  # picks the best checkpoint
    figures: dict[str, float | None]  # to show, the headline first

    @property
    def headline(self) -> float | None:
        return next(iter(self.figures.values()))


@dataclass
class Scorer:
    """Where time is short, the first evaluation decides on how many of the images all of them are made."""

    network: Network
    predict: Callable[[Batch], Tensors]
    feed: Feed
    examples: Sequence[Example]
    most_seconds: float
    overlaps: bool  # two batches at a time

    def __call__(self) -> Score:
        predictions = self._predictions()
        self.examples = self.examples[: len(predictions)]
        self.most_seconds = math.inf
        task = TASKS[self.network.spec.task]
        scores = task.score(self.examples, predictions, self.network.spec.labels)
        selects_by = self.network.recipe.selects_by
        rank = scores.overall[task.metric_prefix + selects_by] if selects_by else scores.rank
        return Score(rank or 0, {name: scores.overall[name] for name in task.shown_metrics})

    def _predictions(self) -> list[Instances]:
        deadline = time.monotonic() + self.most_seconds
        predictions: list[Instances] = []
        for outputs in (two_at_a_time if self.overlaps else map)(self.predict, self.feed.eval()):
            predictions += TASKS[self.network.spec.task].read_outputs(outputs)
            out_of_time = time.monotonic() > deadline and len(predictions) >= LEAST_IMAGES
            if out_of_time or len(predictions) >= len(self.examples):
                break
        return predictions[: len(self.examples)]
