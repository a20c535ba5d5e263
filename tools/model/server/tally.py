"""What one version has made of its images. A change in the shares shows that the images have drifted."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily

from shardline.core.data.instances import Instances
from shardline.core.text.display import printable
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.uncertainty import is_uncertain

MOST_CLASSES = 200  # the largest have a series of their own
OTHERS = "(others)"


class Tally:
    def __init__(self, runtime: Runtime, version: int) -> None:
        self.version = str(version)
        self._card = card = runtime.card
        self._task = runtime.task
        labels = card.spec.labels
        largest = sorted(labels, key=lambda class_id: -card.class_counts.get(class_id, 0))[:MOST_CLASSES]
        self._names = dict.fromkeys(labels, OTHERS) | {class_id: printable(labels[class_id]) for class_id in largest}
        self.answers = dict.fromkeys(self._names.values(), 0)
        self.images = self.uncertain = 0
        self.unfamiliar = None if card.unfamiliar_above is None else 0

    def add(self, prediction: Instances) -> bool:
        """Returns whether the image is unfamiliar or uncertain. No request's `min_score` changes the counts."""
        unfamiliar = bool(self._card.is_unfamiliar(prediction))
        uncertain = is_uncertain(self._card, prediction)
        self.images += 1
        self.uncertain += uncertain
        if self.unfamiliar is not None:
            self.unfamiliar += unfamiliar
        for class_id in self._task.answers(prediction, self._card.thresholds).classes.tolist():
            self.answers[self._names[class_id]] += 1
        return unfamiliar or uncertain


def as_counters(tallies: Sequence[Tally]) -> Iterator[CounterMetricFamily]:
    by_version: list[tuple[str, str, list[int | None]]] = [
        ("images", "Images that were predicted on.", [tally.images for tally in tallies]),
        ("unfamiliar_images", "Images unlike the training data.", [tally.unfamiliar for tally in tallies]),
        ("uncertain_images", "Images whose answer was a close call.", [tally.uncertain for tally in tallies]),
    ]
    for name, meaning, counts in by_version:
        counter = CounterMetricFamily(f"shardline_{name}", meaning, labels=["version"])
        for tally, count in zip(tallies, counts, strict=True):
            if count is not None:
                counter.add_metric([tally.version], count)
        yield counter
    counter = CounterMetricFamily("shardline_answers", "Answers of each class.", labels=["version", "label"])
    for tally in tallies:
        for label, count in tally.answers.items():
            counter.add_metric([tally.version, label], count)
    yield counter
