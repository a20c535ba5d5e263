"""Image classification."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.tasks.scores import Mistake, Prediction, Resampler, Review, Scores
from shardline.vision.tasks.task import Recipe, Task

if TYPE_CHECKING:
    from shardline.vision.networks.network import Network


class Classification(Task):
    metric = "accuracy"
    class_metric = "recall"
    counted = "images"
    heads = Recipe(batch_size=64, learning_rate=5e-3, epochs=24, steps=(300, 10000))
    fine_tuning = Recipe(batch_size=32, learning_rate=5e-4, epochs=10, steps=(200, 20000))
    cached_views = 4

    def network(self, spec: NetworkSpec, precision: str = "float32") -> "Network":
        from shardline.vision.networks.classifier import Classifier

        return Classifier(spec, precision)

    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Scores:
        review = self.review(examples, predictions, labels, {})
        accuracy = float(np.trace(review.confusion) / len(examples))
        # A slice, since other data may hold classes that the model has no column for.
        pairs = zip(examples, predictions, strict=True)
        belief = np.mean([prediction["probabilities"][example.label :][:1].sum() for example, prediction in pairs])
        return Scores(
            overall={"accuracy": accuracy},
            per_class={class_id: review.precision_and_recall(index) for index, class_id in enumerate(labels)},
            counts=dict(zip(labels, review.confusion.sum(axis=1).tolist(), strict=True)),
            rank=accuracy + float(belief) / len(examples),  # belief only breaks ties
        )

    def resampler(self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap) -> Resampler:
        truths = np.array([example.label for example in examples])
        right = truths == [prediction["probabilities"].argmax() for prediction in predictions]
        place = {class_id: index for index, class_id in enumerate(labels)}
        classes = np.array([place.get(truth, len(place)) for truth in truths.tolist()], int)

        def figures(draws: np.ndarray) -> np.ndarray:
            hits, cases = (np.bincount(classes, weights, len(place) + 1)[:-1] for weights in (draws * right, draws))
            with np.errstate(invalid="ignore"):
                return np.append(hits.sum(), hits) / np.append(cases.sum(), cases)

        return figures

    def least_score(self, examples: Sequence[Example]) -> float:
        """A quarter of the way from always naming the commonest class to being always right."""
        commonest = max(Counter(example.label for example in examples).values()) / len(examples)
        return round(commonest + (1 - commonest) / 4, 4)

    def thresholds(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], labels: LabelMap
    ) -> dict[int, float]:
        return {}  # a classifier always names its best class

    def answers(
        self, prediction: Prediction, labels: LabelMap, thresholds: Mapping[int, float]
    ) -> list[dict[str, Any]]:
        best = int(prediction["probabilities"].argmax())
        return [{"label": labels[best], "id": best, "score": float(prediction["probabilities"][best])}]

    def review(
        self,
        examples: Sequence[Example],
        predictions: Sequence[Prediction],
        labels: LabelMap,
        thresholds: Mapping[int, float],
    ) -> Review:
        place = {class_id: index for index, class_id in enumerate(labels)}
        confusion, mistakes = np.zeros((len(labels), len(labels)), int), []
        for example, prediction in zip(examples, predictions, strict=True):
            [answer], [truth] = self.answers(prediction, labels, thresholds), example.class_ids
            confusion[place[truth], place[answer["id"]]] += 1
            if answer["id"] != truth:
                caption = f"{labels[truth]}, taken for {answer['label']} at {answer['score']:.2f}"
                mistakes.append(Mistake(example, caption, answer["score"]))
        return Review(list(labels.values()), confusion, sorted(mistakes, key=lambda mistake: -mistake.severity))
