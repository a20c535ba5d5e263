"""Whether a candidate has learned the classes that the serving version lacks. No baseline can show that."""

from collections.abc import Iterator, Mapping

from shardline.core.data.dataset import Dataset, Example
from shardline.core.text.display import figure, quoted
from shardline.evaluation.assessment import match_training_images
from shardline.evaluation.predicting import Predictor
from shardline.store.versions import Version
from shardline.tasks import TASKS
from shardline.tasks.matches import Matches

LEARNED = 0.5  # is enough even where `min_score` is higher, as it is for unbalanced data
ENOUGH_ITEMS = 10  # of a class, to judge it by; fewer eval boxes or images can be right by luck


def unlearned_classes(
    dataset: Dataset, matches: Matches, predictor: Predictor, served: Version, min_score: float
) -> list[str]:
    """A refusal for each new class that scores too low on eval, or on its training images if eval has few of it."""
    # A label map can name a class long before any image shows it.
    new = [class_id for class_id in dataset.labels if not served.counts.get(served.labels.get(class_id, ""))]
    least = min(min_score, LEARNED)
    if not new or not least:
        return []

    thresholds = matches.thresholds()
    low = dict(_low_figures(dataset, matches, thresholds, new, least, "eval"))
    rare = [class_id for class_id in new if class_id not in low and matches.scores.counts[class_id] < ENOUGH_ITEMS]
    if sample := _training_sample(dataset, rare):
        on_training = match_training_images(predictor, dataset, sample)
        low |= _low_figures(dataset, on_training, thresholds, rare, least, "training")
    fix = "train for longer, label more images of it, leave it out with data.classes, or lower gate.min_score"
    return [
        f"the new class {quoted(dataset.labels[class_id])} was not learned: {evidence} is below {least:g}; {fix}"
        for class_id, evidence in low.items()
    ]


def _low_figures(
    dataset: Dataset, matches: Matches, thresholds: Mapping[int, float], class_ids: list[int], least: float, split: str
) -> Iterator[tuple[int, str]]:
    """Recall counts too: a detector may rank a class's boxes well, but score them too low to report any."""
    review = matches.review(thresholds)
    positions = {class_id: position for position, class_id in enumerate(matches.labels)}
    for class_id in class_ids:
        figures = matches.scores.per_class[class_id] | review.precision_and_recall(positions[class_id])
        for metric in (TASKS[dataset.task].class_metric, "recall"):
            if (value := figures[metric]) is not None and value < least:
                yield class_id, f"its {metric} of {figure(value)} on {split} images"
                break


def _training_sample(dataset: Dataset, class_ids: list[int]) -> list[Example]:
    """The first training images that show each of these classes."""
    wanted = dict.fromkeys(class_ids, ENOUGH_ITEMS)
    sample = []
    for example in dataset.split_view("train") if class_ids else ():
        if shown := {class_id for class_id in example.scored_class_ids if wanted.get(class_id)}:
            sample.append(example)
            wanted |= {class_id: wanted[class_id] - 1 for class_id in shown}
    return sample
